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

#[test]
fn a_browser_that_is_a_snap_is_passed_over() {
    let (place, mirror) = (Place::new(), Mirror::start());
    *mirror.archive.lock().unwrap() = b"not an archive".into();
    place.write("chromium", "#!/bin/sh\necho Chromium 9.8.7\nexit\nexec /snap/bin/chromium\n");
    std::fs::set_permissions(place.path().join("work/chromium"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    run(mirror.fetch(&place).env("PATH", place.path().join("work"))).expect(3, &["except as a snap"]);
}

#[test]
fn the_printed_path_of_chromium_runs_by_itself() {
    let path = installed(&mut Place::new().command("tool chromium"));
    run(Command::new(path).arg("--version").env_remove("LD_LIBRARY_PATH")).expect(0, &["Chrom"]);
}

#[test]
fn a_download_goes_through_a_socks_proxy() {
    use std::io::Read;
    let (place, proxy) = (Place::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (mirror, address) = (Mirror::start(), proxy.local_addr().unwrap());
    let served = std::thread::spawn(move || {
        let mut client = proxy.accept().unwrap().0;
        for answer in [
            &[5, 0][..],
            &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0],
            &[b"HTTP/1.0 200 OK\r\n\r\n", &archive("4.5.6")[..]].concat(),
        ] {
            assert!(client.read(&mut [0; 4096]).unwrap() > 0);
            client.write_all(answer).unwrap();
        }
    });
    let mut fetch = mirror.fetch(&place);
    for name in ["NO_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
        fetch.env_remove(name).env_remove(name.to_lowercase());
    }
    run(&mut Command::new(installed(fetch.env("ALL_PROXY", format!("socks5://{address}"))))).expect(0, &["4.5.6"]);
    served.join().unwrap();
}

#[test]
fn a_download_trusts_the_certificates_that_the_user_names() {
    let place = Place::new();
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    place.write("cert.der", made.cert.der());
    place.write("key.der", made.signing_key.serialize_der());
    place.write("archive.zip", archive("7.8.9"));
    let script = "const cert = new (require('crypto').X509Certificate)(fs.readFileSync('cert.der')).toString();
        const key = require('crypto').createPrivateKey({ key: fs.readFileSync('key.der'), format: 'der', type: 'pkcs8' }).export({ format: 'pem', type: 'pkcs8' });
        fs.writeFileSync('cert.pem', cert);
        const server = https.createServer({ cert, key }, (_, response) => response.end(fs.readFileSync('archive.zip')));
        server.listen(0, '127.0.0.1', () => console.log(`https://localhost:${server.address().port}`));
        process.stdin.resume().on('end', () => process.exit())";
    let mut node = Command::new(installed(&mut place.command("tool node")));
    node.args(["-e", script]).current_dir(place.path().join("work")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = node.spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let fetch = || {
        let mut fetch = Mirror::start().fetch(&place);
        fetch.env("CROSSWIRE_MIRROR", &url).env("PATH", "");
        fetch
    };
    run(&mut fetch()).expect(3, &["certificate"]);
    run(&mut Command::new(installed(fetch().env("SSL_CERT_FILE", "cert.pem")))).expect(0, &["7.8.9"]);
    server.wait().unwrap();
}
