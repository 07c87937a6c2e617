//! Exports from a server.

use std::{
    io::{Cursor, Read, Write},
    net::TcpStream,
};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{QUARTER, ledger, line, on_record, read, text};
use crate::support::{assert_has, eventually, home::Home};

#[test]
fn a_server_exports_what_the_folder_does_and_records_it() {
    let home = ledger();
    let (server, token) = (home.serve(""), home.token("auditor"));
    let remote = format!("--server {} --token {token} {QUARTER}", server.url);
    home.ok(&format!("export --format csv --out far {remote}"));
    home.ok(&format!("export --format csv --out near {QUARTER}"));
    assert_eq!(text(&home, "far"), text(&home, "near"));
    home.ok("verify --export far --trust trust");
    home.ok(&format!("export --format bundle --out q1 {remote}"));
    home.ok("verify --bundle q1 --trust trust").says("2 actions");
    home.ok(&format!("export --format jsonl --out empty --agent nobody {remote}"));
    home.ok("verify --export empty --trust trust").says("0 actions");
    let tokens: Vec<_> = on_record(&home).into_iter().map(|export| export.token).collect();
    assert_eq!(tokens, ["auditor", "", "auditor", "auditor"]);

    assert_eq!(server.get("/v1/export?format=csv", "").0, 401);
    for bad in ["", "format=pdf", "format=csv&limit=1", "format=csv&since=soon"] {
        assert_eq!(server.get(&format!("/v1/export?{bad}"), &token).0, 400, "{bad}");
    }
    assert_eq!(on_record(&home).len(), 4);
}

#[test]
fn a_limited_token_gets_nothing_of_other_agents() {
    let home = ledger();
    let (server, token) = (home.serve(""), home.token("limited --agent tester"));
    let remote = format!("--server {} --token {token}", server.url);
    home.run(&format!("export --format bundle --out all {remote}")).exits(2).says("every agent");
    for format in ["csv", "jsonl", "ocsf", "html"] {
        home.ok(&format!("export --format {format} --out own --force {remote}"))
            .says("only about `tester`");
        let own = text(&home, "own");
        assert_has(&own, "private-one");
        assert!(["deployer/", "api-", "inc-1"].iter().all(|it| !own.contains(it)), "{format}");
    }
    home.ok("export --format csv --out all");
    let digest = hex::encode(Sha256::digest(read(&home, "all")));
    let route = format!("/v1/export/manifest?sha256={digest}");
    assert_eq!(server.get(&route, &token).0, 404);
    assert_eq!(server.get(&route, &home.token("whole")), (200, text(&home, "all.manifest")));
}

/// Saves the files of an archive, and returns their names.
fn unpack(home: &Home, archive: Vec<u8>) -> Vec<String> {
    let mut archive = zip::ZipArchive::new(Cursor::new(archive)).unwrap();
    let save = |nth| {
        let mut file = archive.by_index(nth).unwrap();
        let name = file.enclosed_name().unwrap().display().to_string();
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).unwrap();
        home.write(&name, bytes);
        name
    };
    (0..2).map(save).collect()
}

#[test]
fn every_download_is_on_record_with_its_token_and_comes_with_its_manifest() {
    let home = ledger();
    let token = home.token("reviewer");
    let server = home.serve("");
    let downloads = [
        ("/ui/actions?format=csv.zip&environment=prod", "actions.csv", "3 rows for `actions?"),
        ("/ui/findings?format=jsonl.zip", "findings.jsonl", "1 row for `findings`"),
        ("/v1/export?format=html&zip=true", "deedbook.html", "4 actions for everything"),
    ];
    for (nth, (route, name, stated)) in downloads.into_iter().enumerate() {
        // HTTP/1.0 has no chunks to take apart.
        let mut connection = TcpStream::connect(server.host()).unwrap();
        let headers = format!("Host: localhost\r\nAuthorization: Bearer {token}");
        write!(connection, "GET {route} HTTP/1.0\r\n{headers}\r\n\r\n").unwrap();
        let mut reply = Vec::new();
        connection.read_to_end(&mut reply).unwrap();
        let body = reply.split_off(memchr::memmem::find(&reply, b"\r\n\r\n").unwrap() + 4);
        assert_eq!(unpack(&home, body), [name.to_owned(), format!("{name}.manifest")]);
        let verdict = home.rows(&format!("verify --export {name} --trust trust")).remove(0);
        assert_has(verdict["notes"][0].as_str().unwrap(), stated);
        let record = on_record(&home).remove(nth);
        assert_eq!(record.token, "reviewer");
        assert_eq!(record.digest[..], Sha256::digest(read(&home, name))[..]);
    }
    home.ok("tail").says("html for the token reviewer");
}

#[test]
fn a_download_that_is_broken_off_is_on_record_too() {
    let home = Home::with_keys(&["executor"]);
    // More than the sockets' buffers can hold.
    let large = (0..16).map(|nth| {
        let note = "many words ".repeat(60_000);
        let fields = json!({"kind": "validation", "name": "long", "result": "pass", "note": note});
        line(&format!("a/r/{nth}"), "prod", "01-01", fields)
    });
    home.record("executor", large).exits(0);
    let (server, token) = (home.serve(""), home.token("t"));
    let mut connection = TcpStream::connect(server.host()).unwrap();
    let request = "GET /v1/export?format=bundle HTTP/1.1\r\nHost: test";
    write!(connection, "{request}\r\nAuthorization: Bearer {token}\r\n\r\n").unwrap();
    connection.read_exact(&mut [0; 4096]).unwrap();
    drop(connection);
    eventually("the record", || !on_record(&home).is_empty());
    assert!(on_record(&home)[0].digest.is_empty());
}
