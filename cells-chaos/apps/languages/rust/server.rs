use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;
use std::time::Duration;

static LIST: Mutex<String> = Mutex::new(String::new());

fn main() -> std::io::Result<()> {
    for stream in TcpListener::bind("127.0.0.1:9000")?.incoming().flatten() {
        std::thread::spawn(|| answer(stream));
    }
    Ok(())
}

fn answer(mut stream: TcpStream) -> Option<()> {
    let head: Vec<_> = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let list = LIST.lock().ok()?.clone();
    write!(stream, "HTTP/1.0 200 OK\r\nAccess-Control-Allow-Origin: *\r\n\r\n{list}").ok()?;
    drop(stream);
    let item = head.first()?.strip_prefix("POST /")?.strip_suffix("HTTP/1.1")?;
    std::thread::sleep(Duration::from_secs(20));
    LIST.lock().ok()?.push_str(item);
    Some(())
}
