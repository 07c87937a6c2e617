//! `cluster.toml`, credentials and TLS.

use crate::{
    engines::{Site, engines},
    support::assert_has,
};

const SECRETS: [&str; 3] =
    ["DEEDBOOK_CLUSTER_SECRET", "DEEDBOOK_POSTGRES_PASSWORD", "DEEDBOOK_S3_SECRET_KEY"];

#[test]
fn bad_settings_are_refused_by_name() {
    let site = Site::with_keys(&[]);
    let stranger = format!("'{}'", engines().join("stranger.pem").display());
    for (setting, value, status, said) in [
        ("name", "'a\"; drop'", 2, "`name` must be"),
        ("postgres", "'postgres://deedbook:hunter2@127.0.0.1/x'", 2, "holds a password"),
        ("postgres", "'hunter2'", 2, "is not like"),
        ("s3_endpoint", "'https://me:hunter2@127.0.0.1'", 2, "is not like"),
        ("s3_bucket", "'a/b'", 2, "`s3_bucket` must be"),
        ("s3_bucket", "3", 2, "cluster.toml:"),
        ("cache_bytes", "1", 2, "at least"),
        ("password", "'hunter2'", 2, "unknown field"),
        ("postgres_ca", &stranger, 3, "UnknownIssuer"),
        ("s3_ca", &stranger, 3, "UnknownIssuer"),
    ] {
        let settings = site.settings();
        let others = settings.lines().filter(|line| !line.starts_with(&format!("{setting} ")));
        site.write(
            "bad/cluster.toml",
            format!("{}\n{setting} = {value}", itertools::join(others, "\n")),
        );
        let ran = site.run("token new t --dir bad").exits(status).says(said);
        assert!(!ran.err.contains("hunter2"), "{ran:?}");
    }
    let saved_on_windows = format!("\u{feff}{}", site.settings().replace('\n', "\r\n"));
    site.write("good/cluster.toml", saved_on_windows);
    site.ok("verify --dir good");
}

#[test]
fn credentials_come_from_variables_or_files_and_are_never_shown_or_stored() {
    let site = Site::with_keys(&[]);
    let wrong = "wrong".repeat(8);
    for (nth, name) in SECRETS.into_iter().enumerate() {
        let (right, words) = (std::env::var(name).unwrap(), format!("token new t{nth}"));
        let refused = site.command(&words).env(name, &wrong).output().unwrap();
        let said = String::from_utf8(refused.stderr).unwrap();
        assert!(refused.status.code() == Some(3) && !said.contains(&wrong), "{said}");
        let missing = site.command(&words).env_remove(name).output().unwrap();
        assert_has(
            String::from_utf8(missing.stderr).unwrap(),
            ["CLUSTER_SECRET", "password", "S3_SECRET_KEY"][nth],
        );
        site.write("secret", format!("\u{feff}{right} \r\n \r\n"));
        let mut from_file = site.command(&words);
        assert!(
            from_file
                .env_remove(name)
                .env(format!("{name}_FILE"), "secret")
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    let folder = site.folder();
    folder.require_ledger().unwrap();
    let (key, mut text) = (folder.disk().open("keys/admin.key").unwrap(), vec![0; 64]);
    assert_eq!(key.read_at(0, &mut text).unwrap(), 64);
    assert!(text.is_ascii());
    let stored = site.sql("select encode(bytes, 'hex') from chunks");
    assert!(stored.contains(&hex::encode("deedbook ledger 1")));
    assert!(!stored.contains(&hex::encode(text)));
}

#[test]
fn tables_of_a_later_layout_are_refused_and_left_alone() {
    let site = Site::with_keys(&[]);
    site.sql("update head set layout = 2");
    let before = site.sql("select * from head, files order by name");
    for command in ["init", "runs", "token new t", "serve --listen 127.0.0.1:0"] {
        site.run(command).exits(3).says("layout 2, not 1");
    }
    assert_eq!(site.sql("select * from head, files order by name"), before);
}
