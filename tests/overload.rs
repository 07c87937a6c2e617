//! Clients that are slow, many or greedy.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use axum::http::Request;
use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{iter, pending},
};
use http_body_util::StreamBody;
use hyper::body::Frame;
use hyper_util::rt::{TokioExecutor, TokioIo};

use crate::{
    operate::record,
    support::{assert_has, eventually, home::Home, world::result},
};

#[test]
fn silent_connections_are_bounded_and_then_closed() {
    let home = Home::with_keys(&["executor"]);
    let server = home.serve("max_connections = 3");
    let mut held: Vec<TcpStream> =
        (0..3).map(|_| TcpStream::connect(server.host()).unwrap()).collect();
    held[0].write_all(b"GET /healthz HTT").unwrap();
    assert_eq!(TcpStream::connect(server.host()).unwrap().read(&mut [0]).unwrap(), 0);
    // The folder's own socket has places of its own.
    record(&home, "x").exits(0);
    for mut connection in held {
        connection.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        connection.read_to_end(&mut Vec::new()).unwrap();
    }
    eventually("a free place", || {
        home.record(&format!("executor --server {}", server.url), []).code == 0
    });
}

#[test]
fn a_client_that_polls_on_every_connection_keeps_no_other_at_its_address_out() {
    let home = Home::with_keys(&[]);
    let server = home.serve("max_connections = 3");
    let mut held: Vec<TcpStream> =
        (0..3).map(|_| TcpStream::connect(server.host()).unwrap()).collect();
    for connection in &mut held {
        connection.write_all(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
        connection.read_exact(&mut [0]).unwrap();
    }
    assert_eq!(server.get("/healthz", "").0, 200);
}

/// Linux has all of 127.0.0.0/8 on loopback, so a second client can have an address of its own.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn one_client_cannot_keep_another_out_and_what_is_shed_leaves_a_trace() {
    let home = Home::with_keys(&[]);
    let token = home.token("reader");
    let server = home.serve("max_connections = 3");
    let mut greedy = Vec::new();
    for _ in 0..4 {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.2:0".parse().unwrap()).unwrap();
        greedy.push(socket.connect(server.host().parse().unwrap()).await.unwrap());
    }
    // The fourth was refused, and one of the three gives way to this request.
    assert_has(server.get("/metrics", &token).1, "deedbook_shed_connections_total 2");
    let log = std::fs::read_to_string(home.path("server.log")).unwrap();
    assert_eq!(log.matches("shedding connections").count(), 1);
    assert_has(log, "127.0.0.2");
}

#[tokio::test]
async fn half_sent_messages_hit_a_limit_and_starve_no_one() {
    let home = Home::with_keys(&["executor"]);
    let (server, most_of_one) =
        (home.serve(""), Bytes::from([&[0, 1, 0, 0, 0][..], &vec![0; 15 << 20]].concat()));
    let (answers, mut answered) = tokio::sync::mpsc::unbounded_channel();
    for _ in 0..12 {
        let socket = TokioIo::new(tokio::net::TcpStream::connect(server.host()).await.unwrap());
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), socket).await.unwrap();
        tokio::spawn(connection);
        let body = StreamBody::new(
            iter([Ok::<_, std::io::Error>(Frame::data(most_of_one.clone()))]).chain(pending()),
        );
        let request = Request::post(format!("{}/deedbook.v1.Sink/Append", server.url))
            .header("content-type", "application/grpc");
        let answers = answers.clone();
        tokio::spawn(async move {
            drop(answers.send(sender.send_request(request.body(body).unwrap()).await))
        });
    }
    // The pool of 72 MiB holds at most four of the twelve.
    for _ in 0..8 {
        let response = answered.recv().await.unwrap().unwrap();
        assert_eq!(response.headers()["grpc-status"], "14");
        assert!(response.headers()["grpc-message"].to_str().unwrap().contains("overloaded"));
    }
    let mut session = server.session(&home.key("executor"));
    session.push(result("x")).unwrap();
    assert_eq!(session.send().await.unwrap().new_records, 1);
}
