//! The text of the config and the driver that `crosswire init` writes for a project. Pure.

use serde_json::json;
use toml::Value;
use url::Url;

use super::project::{Project, Server};
use crate::config::is_loopback;

pub(super) fn config(project: &Project, driver: &str) -> String {
    let mut text = "# Paths start from this file's folder. `crosswire schema config` describes every key.\nversion = 1\n\n\
        # Each server that the app needs, databases too. They start in this order, and what they write is thrown away.\n"
        .to_owned();
    let last_port = project.servers.last().and_then(|server| server.port).unwrap_or_default();
    let url = project.base_url.clone().unwrap_or(format!("http://localhost:{last_port}/"));
    for (place, server) in project.servers.iter().enumerate() {
        let name = if project.servers.len() == 1 { "app".into() } else { format!("server-{}", place + 1) };
        text += &format!("[[service]]\nname = \"{name}\"\n{}\n", service(server, &url));
    }
    text += &format!("[app]\nurl = {}\ndriver = \"{driver}\"\n", Value::from(url));
    text.extend(
        project.viewport.map(|size| format!("viewport = {{ width = {}, height = {} }}\n", size.width, size.height)),
    );
    text.extend(project.locale.clone().map(|locale| format!("locale = {}\n", Value::from(locale))));
    text.extend(project.timezone_id.clone().map(|zone| format!("timezone = {}\n", Value::from(zone))));
    if !project.permissions.is_empty() {
        text += &format!("permissions = {}\n", Value::from(project.permissions.clone()));
    }
    text + "# tabs = 2          # the app works in two tabs of one browser\n\
        # newcomer = \"C\"    # a device that joins at the end gets the same state\n"
}

fn service(server: &Server, app_url: &str) -> String {
    let is_plain = server.command.chars().all(|c| c.is_alphanumeric() || " -_./:@".contains(c));
    let words = if is_plain { server.command.split_whitespace().collect() } else { vec!["sh", "-c", &server.command] };
    let mut text = format!("command = {}\nport = {}\n", Value::from(words), server.port.unwrap_or_default());
    let own_url = server.url.as_deref().and_then(|url| Url::parse(url).ok());
    let path = own_url.iter().filter(|url| url.scheme() == "http" && url.path() != "/");
    text.extend(path.map(|url| format!("ready = {}\n", Value::from(url.path()))));
    let host = Url::parse(app_url).ok().filter(|url| url.port_or_known_default() == server.port);
    let host = host.and_then(|url| url.host_str().map(String::from)).filter(|host| !is_loopback(host));
    text.extend(host.map(|host| format!("hosts = {}\n", Value::from(vec![host]))));
    text.extend(server.cwd.as_deref().map(|cwd| format!("cwd = {}\n", Value::from(cwd))));
    if !server.env.is_empty() {
        text += &format!("env = {}\n", Value::from(server.env.clone()));
    }
    text + if server.is_a_dev_server {
        "faults = false      # a dev server is not what is being tested\n"
    } else {
        "# durable = true    # it loses nothing when killed, so kill it now and then\n"
    }
}

pub(super) fn driver(project: &Project) -> String {
    let test_ids = project.test_id_attribute.as_ref().map(|name| {
        format!(
            "import {{ selectors }} from \"{}\";\n\nselectors.setTestIdAttribute({});\n",
            project.playwright,
            json!(name)
        )
    });
    format!(
        "import {{ defineDriver }} from \"crosswire\";\n{}\n{}",
        test_ids.unwrap_or_default(),
        include_str!("driver.txt")
    )
}
