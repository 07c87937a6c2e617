//! What holds for every command.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{home::Home, world::line};

#[test]
fn the_demo_uses_its_own_ledger_and_its_suggestions_work() {
    let home = Home::empty();
    let demo = home
        .ok("demo")
        .says("DROP TABLE orders'")
        .says("UNTRUSTED")
        .says("OK: 615 records")
        .says("approve → autonomous  on-call")
        .says("autonomous → approve  ledger");
    assert!(!home.path("ledger").exists());
    let suggestions: Vec<_> = demo.out.lines().filter(|line| line.contains("--dir")).collect();
    let commands: Vec<_> =
        suggestions.iter().map(|it| it.trim().split_once(' ').unwrap().1).collect();
    assert_eq!(commands.len(), 4);
    home.start(commands[0]).stop();
    for command in &commands[1..] {
        home.ok(command).says("release-1.");
    }
}

#[test]
fn every_help_has_an_example() {
    let home = Home::empty();
    let root = deedbook::cli::definition();
    let mut waiting: Vec<_> = root.get_subcommands().map(|it| it.get_name().to_owned()).collect();
    let overview = home.ok("--help").says("Example").says("\nSee what happened:\n  agents ").out;
    for command in &waiting {
        assert_eq!(overview.matches(&format!("\n  {command} ")).count(), 1, "{command}");
    }
    let mut seen = 0;
    while let Some(command) = waiting.pop() {
        let help = home.ok(&format!("{command} --help")).says("Example").out;
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .take_while(|line| !line.is_empty());
        let names = listed
            .filter(|line| !line.starts_with("   "))
            .filter_map(|line| line.split_whitespace().next());
        waiting
            .extend(names.filter(|name| *name != "help").map(|name| format!("{command} {name}")));
        seen += 1;
    }
    assert!(seen >= 30, "{seen}");
}

#[test]
fn exit_statuses_and_next_steps() {
    let home = Home::empty();
    for command in ["actions", "verify", "checkpoint", "key list", "token new t", "backup copy"] {
        home.run(command).exits(2).says("deedbook init");
    }
    assert!(!home.path("ledger").exists());
    home.ok("init");
    home.ok("init").says("already");
    assert_eq!(home.rows("actions").len(), 0);
    home.run("actions --since whenever").exits(2).says("since");
    home.run("why nothing").exits(2).says("deedbook actions");
    home.run("record --key absent -").exits(2).says("absent");
    home.run("succession rotation").exits(2).says("--yes");
    let url = home.serve("").url.clone();
    home.run(&format!("actions --server {url}")).exits(3).says("server is running");
    home.write("ledger/FORMAT", "deedbook ledger 2\n");
    home.run("actions").exits(2).says("a later one");
}

#[test]
fn recorded_text_is_inert_in_every_output() {
    const HOSTILE: &str =
        "=1+1\nApproval  #1 admin (attested)  granted\u{1b}[2J\u{9b}\u{202e}<script>\r\u{7f}";
    let home = Home::with_keys(&["executor"]);
    let (id, resources) = ("x\u{202e}", json!([{"uri": format!("/{HOSTILE}"), "verb": "update"}]));
    let lines = [
        json!({"kind": "run", "goal": HOSTILE, "owner": HOSTILE, "action": null}),
        json!({"kind": "command", "script": HOSTILE, "cwd": HOSTILE}),
        json!({"kind": "result", "status": "succeeded", "output": HOSTILE, "resources": resources}),
    ];
    home.record("executor", lines.map(|fields| line(id, fields))).exits(0);
    let questions = [
        "agents",
        "runs",
        "actions",
        "touched",
        "who /",
        "why x\u{202e}",
        "why x\u{202e} --full",
        "why \u{1b}",
    ];
    for ran in questions
        .iter()
        .flat_map(|question| ["", " --json"].map(|flag| home.run(&format!("{question}{flag}"))))
    {
        let shown = ran.out + &ran.err;
        assert!(
            !shown.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
            "{shown:?}"
        );
        assert!(!shown.contains("\nApproval  #1"), "{shown}");
    }
    assert_eq!(home.rows("why x\u{202e}")[0]["commands"][0]["script"], HOSTILE);
}

#[test]
fn the_folder_and_key_files_are_private() {
    let home = Home::with_keys(&["agent"]);
    let _server = home.serve("");
    let all = ["ledger", "agent"]
        .into_iter()
        .flat_map(|name| walkdir::WalkDir::new(home.path(name)).max_depth(2));
    for entry in
        all.map(Result::unwrap).filter(|entry| !entry.path().parent().unwrap().ends_with("catalog"))
    {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
    }
}

#[test]
fn a_long_folder_name_still_reaches_its_server() {
    let (home, dir) = (Home::empty(), format!("--dir {}", "long".repeat(40)));
    let _server = home.start(&format!("serve --listen 127.0.0.1:0 {dir}"));
    home.ok(&format!("key new k --role agent --out k {dir}"));
}
