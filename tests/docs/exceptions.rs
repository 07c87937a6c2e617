//! Where the test departs from what a page shows, and why.

/// Commands that are not run, by their start. A `deedbook` command among them is still parsed.
pub const NOT_RUN: &[(&str, &str)] = &[
    ("cargo ", "a test cannot build or test itself"),
    ("PIN_ADDITIONS=1 cargo ", "the same"),
    ("python -m deedbook.bundle", "it needs the Python SDK; tests/outside runs it"),
    ("deedbook exec --observe ", "it needs Linux; tests/outside and tests/agents run it"),
    ("docker ", "it needs Docker"),
    ("deedbook exec --key boxes.key", "it needs Docker"),
    ("deedbook init --dir /var/lib/deedbook", "it needs a cluster; tests/cluster has one"),
    ("deedbook serve --dir /var/lib/deedbook", "the same"),
    ("deedbook runs --server https://a:7457", "the same"),
    ("deedbook migrate ", "the same"),
    ("deedbook repair ", "its page has a server running; tests/recording_goes_on.rs runs it"),
    ("[Unit]", "it needs systemd"),
    ("{\"mcpServers\"", "it is for an MCP host"),
];

/// What a reader would put in place of what is shown. The shell makes the port a free one.
pub const STAND_INS: &[(&str, &str)] = &[
    ("cargo run --release -- ", "deedbook "),
    ("https://ledger.example", "http://127.0.0.1:7457"),
    ("--server URL", "--server http://127.0.0.1:7457"),
    ("/mnt/backups/", "backups/"),
    (" REF ", " $REF "),
];

/// Blocks of settings, by a line that they hold, and the file that each is saved as before its
/// page runs. `setup.sh` or the page itself then gives that file to Deedbook.
pub const SETTINGS: &[(&str, &str)] = &[
    ("[[rule]]", "policy.toml"),
    ("[[guard]]", "guards.toml"),
    ("[[program]]", "settings-of-a-program.toml"),
    ("witness_every = ", "server.toml"),
    ("console_hosts = [\"", "console.toml"),
    ("ticket = ", "redact.toml"),
    ("[delete_file]", "tools.toml"),
    ("[otel]", "settings-of-codex.toml"),
    ("s3_bucket = ", "settings-of-a-cluster.toml"),
];
