//! Short scripts in which parties record and ask, with what the ledger must say along the way.

use deedbook::{
    proto::{
        stream::Draft,
        v1::{Authorization, Compromise, Freeze, Purpose, Revocation, Role, governance::Body},
    },
    query::{
        answers::{ActionRow, PendingRow},
        gate::LevelRow,
        time::parse_span,
    },
};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{gate, policy, repeat, summary};
use crate::support::{
    cast::{CLEAN, Cast, fields},
    world::draft,
};

/// The ruling, then the code of each objection.
pub fn said(answer: &Authorization) -> String {
    let codes = answer.objections.iter().map(|objection| &objection.code[..]);
    [&format!("{:?}", answer.ruling())[..]].into_iter().chain(codes).join(" ")
}

/// A ledger under one rule, with a second approver, `bob`.
pub fn under(rule: &str) -> Cast {
    with_bob(Cast::new(&policy(rule, "")))
}

pub fn with_bob(mut cast: Cast) -> Cast {
    cast.enrol("bob", Role::Approver, |_| ());
    cast
}

/// Earns autonomy in a run of its own, and is promoted by `approver`.
pub fn promoted(mut cast: Cast) -> Cast {
    cast.common = json!({"run": "earn"});
    repeat(&mut cast, 6, CLEAN);
    cast.common = json!({});
    assert_eq!(summary(&cast), "eligible 6/0");
    cast.promote("approver", |_| ());
    cast
}

/// Plays a script, whose turns end at a line's end or at `; `. The action is `x` until a turn
/// `on ID` names another, or `on -` the run.
///
/// - `PARTY LINE` records a line, as [`Cast::act`] does.
/// - `runs ARGV [JSON]` has the executor ask, and record the command if it is allowed. `asks`
///   records nothing, and `previews` and `minds` ask with the other two purposes.
/// - `wait SPAN`, `revoke KEY`, `compromise KEY` and `freeze` change the ledger's circumstances.
/// - `watch` lets the ledger record the demotions that are due.
/// - `findings`, `gate`, `level`, `causes`, `pending` and `status` only ask.
///
/// After ` => ` comes the answer that a turn must get, with `-` for none.
#[track_caller]
pub fn play(cast: &mut Cast, script: &str) {
    let mut id = "x";
    let turns = script.lines().flat_map(|line| line.trim().split("; "));
    for (number, turn) in turns.filter(|turn| !turn.is_empty()).enumerate() {
        let (order, expected) = turn.split_once(" => ").unwrap_or((turn, "-"));
        let (word, rest) = order.split_once(' ').unwrap_or((order, ""));
        let answer = match word {
            "on" => {
                id = rest.trim_start_matches('-');
                String::new()
            }
            "runs" | "asks" | "previews" | "minds" => ask(cast, word, command(id, rest)),
            "findings" | "gate" | "level" | "causes" | "pending" | "status" => read(cast, word, id),
            _ => {
                act(cast, word, rest, id);
                String::new()
            }
        };
        let answer = if answer.is_empty() { "-" } else { &answer };
        assert_eq!(answer, expected, "turn {number}, `{turn}`, of:\n{script}");
    }
}

fn command(id: &str, text: &str) -> Draft {
    let (words, more) = text.split_at(text.find(" {").unwrap_or(text.len()));
    let mut line = fields(format!("command{more}").trim_end());
    line["argv"] = json!(shlex::split(words).unwrap());
    draft(id, line)
}

fn ask(cast: &mut Cast, how: &str, command: Draft) -> String {
    said(&match how {
        "runs" => cast.run("executor", command),
        "asks" => cast.authorize("executor", &command, Purpose::Run, &[]),
        "previews" => cast.authorize("executor", &command, Purpose::Preview, &["tests".into()]),
        _ => cast.authorize("executor", &command, Purpose::Denials, &[]),
    })
}

fn read(cast: &Cast, question: &str, id: &str) -> String {
    let words =
        |rows: Vec<Value>, field: &str| rows.iter().filter_map(|row| row[field].as_str()).join(" ");
    match question {
        "findings" => cast.codes(),
        "gate" => summary(cast),
        "level" => words(vec![gate(cast)], "level"),
        "causes" => words(cast.rows::<LevelRow>(json!({})), "cause"),
        "pending" => words(cast.rows::<PendingRow>(json!({})), "waits_for"),
        _ => {
            let mut rows = cast.rows::<ActionRow>(json!({}));
            rows.retain(|row| row["action"] == id);
            words(rows, "status")
        }
    }
}

fn act(cast: &mut Cast, word: &str, rest: &str, id: &str) {
    let key = || cast.keys[rest].id().to_bytes();
    let body = match word {
        "revoke" => Body::Revocation(Revocation { key: key() }),
        "compromise" => Body::Compromise(Compromise { key: key(), from_index: 0 }),
        "freeze" => Body::Freeze(Freeze { frozen: true, ..Freeze::default() }),
        "wait" => return cast.wait(parse_span(rest).unwrap().as_micros() as i64),
        "watch" => return cast.demote(),
        party => return cast.act(id, &format!("{party} {}", with_steps(rest))),
    };
    cast.world.govern(body).unwrap();
}

/// Spells out `plan a, b` as a proposal of the steps `a` and `b`.
fn with_steps(line: &str) -> String {
    match line.strip_prefix("plan ").filter(|rest| !rest.starts_with('{')) {
        Some(steps) => {
            let steps = steps.split(", ").map(|step| json!({"argv": shlex::split(step)}));
            format!("plan {}", json!({"steps": steps.collect_vec()}))
        }
        None => line.to_owned(),
    }
}
