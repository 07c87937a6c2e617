//! The engines that `.ci/cluster` has started, and ledgers of their own on them.

use std::{fs, ops::Deref, path::PathBuf, process::Command};

use crate::support::{
    eventually,
    home::{Home, Ran, Running},
    world::line,
};

pub fn engines() -> PathBuf {
    std::env::var_os("CLUSTER_ENGINES").expect("run these tests through .ci/cluster").into()
}

#[track_caller]
pub fn engine(words: &[&str]) -> Vec<u8> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/cluster");
    let output = Command::new(script).arg("engine").args(words).output().unwrap();
    assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The object store answers nothing until this is dropped.
pub struct Away;

impl Away {
    pub fn now() -> Self {
        engine(&["pause-s3"]);
        Self
    }
}

impl Drop for Away {
    fn drop(&mut self) {
        engine(&["resume-s3"]);
    }
}

/// A home whose folder `ledger` is one node of a cluster.
pub struct Site {
    home: Home,
    pub name: String,
}

impl Deref for Site {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.path("server.log")).unwrap_or_default();
            log.lines()
                .rev()
                .take(40)
                .collect::<Vec<_>>()
                .iter()
                .rev()
                .for_each(|it| eprintln!("{it}"));
        }
    }
}

impl Site {
    pub fn empty() -> Self {
        let site = Self { home: Home::empty(), name: format!("test_{:x}", rand::random::<u64>()) };
        site.add_node("ledger");
        site
    }

    /// With a ledger, and a key file for each role, named after it.
    pub fn with_keys(roles: &[&str]) -> Self {
        let site = Self::empty();
        site.ok("init");
        for role in roles {
            site.ok(&format!("key new {role} --role {role} --all-agents --out {role}"));
        }
        site
    }

    /// The cache is as small as it can be, so that reads reach the engines.
    pub fn settings(&self) -> String {
        let shared = fs::read_to_string(engines().join("cluster.toml")).unwrap();
        format!("{shared}name = '{}'\ncache_bytes = 1048576\n", self.name)
    }

    pub fn add_node(&self, folder: &str) {
        self.write(&format!("{folder}/cluster.toml"), self.settings());
    }

    /// A server in a folder that no other has used.
    pub fn node(&self, segment_records: usize) -> Running {
        let folder = format!("node-{:x}", rand::random::<u64>());
        self.add_node(&folder);
        self.write(
            "server.toml",
            format!("segment_records = {segment_records}\nconsole_hosts = ['test']"),
        );
        self.start(&format!("serve --listen 127.0.0.1:0 --config server.toml --dir {folder}"))
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        let statement = format!("set search_path = {}; {statement}", self.name);
        String::from_utf8(engine(&["sql", &statement])).unwrap().trim().to_owned()
    }

    /// `place` is the flags that say where to.
    pub fn record_on(&self, place: &str, action: &str) -> Ran {
        let fields = serde_json::json!({"kind": "result", "status": "succeeded"});
        self.record(&format!("executor {place}"), [line(action, fields)])
    }

    /// The names of the objects that hold files.
    pub fn objects(&self) -> Vec<String> {
        let listing = engine(&["s3", &format!("?list-type=2&prefix={}%2Ffiles%2F", self.name)]);
        let listing = String::from_utf8(listing).unwrap();
        let keys = listing.split("<Key>").skip(1);
        keys.map(|rest| format!("/{}", rest.split('<').next().unwrap())).collect()
    }

    /// The name of the object that holds the file whose name ends so.
    pub fn object(&self, end: &str) -> String {
        let id =
            format!("select lpad(to_hex(object), 16, '0') from files where name like '%{end}'");
        format!("/{}/files/{}", self.name, self.sql(&id))
    }

    pub fn alter(&self, object: &str, offset: usize) {
        let mut bytes = engine(&["s3", object]);
        bytes[offset] ^= 1;
        self.write("altered", bytes);
        engine(&["s3", object, "-T", self.path("altered").to_str().unwrap()]);
    }

    /// Waits until the database holds only the tail, and nothing is left to delete.
    pub fn settle(&self) {
        let left = "select count(*) + (select count(*) from litter where since <= now()) from files
            where id is not null and object is null and name ~ '/[0-9]{20}'";
        eventually("the keeper is done", || self.sql(left) == "2");
    }
}
