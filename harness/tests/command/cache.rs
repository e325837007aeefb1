//! The tool cache, against a local stand-in for the download host.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::{Place, eventually, run};

struct Mirror {
    url: String,
    requests: Arc<AtomicUsize>,
    /// The archive. While a test holds the lock, a download stops halfway.
    archive: Arc<Mutex<Vec<u8>>>,
}

fn archive(version: &str) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for platform in ["linux64", "linux-arm64", "mac-arm64", "mac-x64"] {
        let executable = zip::write::SimpleFileOptions::default().unix_permissions(0o755);
        zip.start_file(format!("chrome-headless-shell-{platform}/chrome-headless-shell"), executable).unwrap();
        write!(zip, "#!/bin/sh\necho Google Chrome for Testing {version}\n").unwrap();
    }
    zip.finish().unwrap().into_inner()
}

impl Mirror {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mirror = Self { url, requests: Arc::default(), archive: Arc::new(Mutex::new(archive("1.2.3"))) };
        let (requests, archive) = (mirror.requests.clone(), mirror.archive.clone());
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
                let _ = client.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nPK");
                requests.fetch_add(1, SeqCst);
                let _ = client.write_all(&archive.lock().unwrap()[2..]);
            }
        });
        mirror
    }

    fn fetch(&self, place: &Place) -> Command {
        let mut command = place.command("tool chromium");
        command.env("CROSSWIRE_CACHE", place.path().join("cache")).env("CROSSWIRE_MIRROR", &self.url);
        command.env("NO_PROXY", "*").env_remove("CROSSWIRE_CHROMIUM").env_remove("CROSSWIRE_PROGRESS");
        command
    }
}

fn installed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

#[test]
fn eight_processes_share_one_install_although_one_is_killed() {
    let (place, mirror) = (Place::new(), Mirror::start());
    let halfway = mirror.archive.lock().unwrap();
    let mut first = mirror.fetch(&place).spawn().unwrap();
    assert!(eventually(Duration::from_secs(60), || mirror.requests.load(SeqCst) == 1));
    let others: Vec<_> = (0..7).map(|_| mirror.fetch(&place).stdout(Stdio::piped()).spawn().unwrap()).collect();
    first.kill().unwrap();
    first.wait().unwrap();
    drop(halfway);

    for other in others {
        let path = String::from_utf8(other.wait_with_output().unwrap().stdout).unwrap();
        run(&mut Command::new(path.trim_end())).expect(0, &["1.2.3"]);
    }
    assert_eq!(mirror.requests.load(SeqCst), 2);
    assert_eq!(
        place.path().join("cache").read_dir().unwrap().flatten().filter(|entry| entry.path().is_dir()).count(),
        1
    );
}

#[test]
fn a_warm_cache_asks_nobody_and_a_damaged_entry_is_replaced() {
    let (place, mirror) = (Place::new(), Mirror::start());
    let path = installed(&mut mirror.fetch(&place));
    assert_eq!((installed(&mut mirror.fetch(&place)), mirror.requests.load(SeqCst)), (path.clone(), 1));

    std::fs::write(&path, "#!/bin/sh\n").unwrap();
    run(&mut mirror.fetch(&place)).expect(0, &["is damaged"]);
    run(&mut Command::new(&path)).expect(0, &["1.2.3"]);
}

#[test]
fn a_download_that_differs_from_the_recorded_one_is_refused() {
    let (place, mirror) = (Place::new(), Mirror::start());
    let path = installed(&mut mirror.fetch(&place));
    std::fs::remove_file(&path).unwrap();
    *mirror.archive.lock().unwrap() = archive("6.6.6");
    run(&mut mirror.fetch(&place)).expect(3, &["has SHA-256", "Nothing was installed"]);
    assert!(!std::path::Path::new(&path).exists());
}

#[test]
fn without_the_host_or_apt_the_browser_on_path_is_used_or_the_remedy_given() {
    let (place, mirror) = (Place::new(), Mirror::start());
    *mirror.archive.lock().unwrap() = b"not an archive".into();
    let fetch = || run(mirror.fetch(&place).env("PATH", place.path().join("work")));
    fetch().expect(3, &["no Chromium could be found", "CROSSWIRE_CHROMIUM", "can't run apt-get"]);

    place.write("chromium", "#!/bin/sh\necho Chromium 9.8.7\n");
    std::fs::set_permissions(place.path().join("work/chromium"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    fetch().expect(0, &["using Chromium 9.8.7 from PATH, not the pinned"]);
}

#[rstest::rstest]
#[case::a_missing_browser("CROSSWIRE_CHROMIUM", "/no/such/browser", "which does not run")]
#[case::a_browser_that_exits("CROSSWIRE_CHROMIUM", "false", "Chromium to start")]
#[case::a_server_that_exits("CROSSWIRE_SIGNAL_FISH", "false", "server ended with exit status: 1")]
fn a_broken_build_of_ones_own_is_an_error_with_its_remedy(
    #[case] variable: &str,
    #[case] program: &str,
    #[case] cause: &str,
) {
    run(Place::new().command("matrix --suite session --case mixed-mesh").env(variable, program))
        .expect(3, &[cause, variable, "unset"]);
}
