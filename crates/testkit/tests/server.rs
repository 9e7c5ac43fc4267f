//! The scripted server's promises to benchmarks. The real CLIs check its dialects.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Barrier;

use depute_testkit::{ModelServer, Reply};

#[test]
fn hundreds_of_requests_wait_at_once_and_each_gets_its_own_answer() {
    const CLIENTS: usize = 200;
    let all_arrived = Barrier::new(CLIENTS);
    let server = ModelServer::new(move |request| {
        all_arrived.wait();
        Reply::text(request.last_turn())
    });
    let connect = |client: usize| {
        let body = format!(r#"{{"messages": [{{"role": "user", "content": "<{client}>"}}]}}"#);
        let head = "POST /v1/chat/completions HTTP/1.1\r\nconnection: close\r\ncontent-length";
        let mut stream = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
        write!(stream, "{head}: {}\r\n\r\n{body}", body.len()).unwrap();
        stream
    };
    let streams: Vec<_> = (0..CLIENTS).map(connect).collect();
    for (client, mut stream) in streams.into_iter().enumerate() {
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.contains(&format!(r#""content":"<{client}>""#)), "{response}");
    }
    assert_eq!(server.peak_in_flight(), CLIENTS);
}
