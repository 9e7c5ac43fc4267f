//! Just enough HTTP/1.1 for model clients.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::OnceLock;
use std::time::Instant;

use super::Request;

/// Reads the next request. The end of the connection is an error like any other.
pub fn read_request(reader: &mut BufReader<&TcpStream>, connection: usize) -> io::Result<Request> {
    let line = read_line(reader)?;
    let mut words = line.split([' ', '?']).map(str::to_owned);
    let (method, path) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
    let mut request = Request {
        method,
        path,
        headers: Vec::new(),
        body: Vec::new(),
        arrived: Instant::now(),
        connection,
        json: OnceLock::new(),
    };
    while let Some((name, value)) = read_line(reader)?.split_once(':') {
        request.headers.push((name.to_ascii_lowercase(), value.trim().to_owned()));
    }
    if request.header("expect") == Some("100-continue") {
        reader.get_mut().write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    if request.header("transfer-encoding") == Some("chunked") {
        loop {
            let size = usize::from_str_radix(&read_line(reader)?, 16).map_err(io::Error::other)?;
            read_into(reader, size, &mut request.body)?;
            read_line(reader)?;
            if size == 0 {
                break;
            }
        }
    } else if let Some(length) = request.header("content-length") {
        read_into(reader, length.parse().map_err(io::Error::other)?, &mut request.body)?;
    }
    request.arrived = Instant::now();
    Ok(request)
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    reader.lines().next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
}

fn read_into(reader: &mut impl Read, size: usize, body: &mut Vec<u8>) -> io::Result<()> {
    let start = body.len();
    body.resize(start + size, 0);
    reader.read_exact(&mut body[start..])
}

/// A response that announces `length` bytes of body, whatever `body` holds.
pub fn response(status: u16, headers: &[(String, String)], body: &str, length: usize) -> Vec<u8> {
    let mut head = format!("HTTP/1.1 {status} Scripted\r\ncontent-length: {length}\r\n");
    if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
        head += "content-type: application/json\r\n";
    }
    for (name, value) in headers {
        head += &format!("{name}: {value}\r\n");
    }
    [&head, "\r\n", body].concat().into_bytes()
}
