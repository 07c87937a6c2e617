//! Questions, asked of a ledger in memory.

use deedbook_proto::v1::{self, Details, Header, Kind, Outcome, details, governance::Body};
use serde_json::{Value, json};

use super::{
    ActionRow, FreezeRow, KeyRow, QuestionVisitor, SearchRow, Story, TouchedRow, WhoRow,
    for_each_question,
};
use crate::{
    engine::{
        completeness::Cause,
        page::Question,
        pager::Pager,
        parameters::{Parameter, Parameters},
        query::Query,
    },
    error::QueryError,
    model::{effect::Effect, scope::Scope},
    testing::{MemoryLedger, header, script},
};

/// The effect on `/w/x`, on which `who` and `touched` must agree.
#[track_caller]
fn effect(ledger: &MemoryLedger) -> Effect {
    let who = ledger.ask::<WhoRow>(json!({"resource": "/w/x"})).unwrap().rows;
    let touched = ledger.ask::<TouchedRow>(json!({"resource": "/w/x"})).unwrap().rows;
    assert_eq!((who.len(), touched.len()), (1, 1));
    assert_eq!(who[0].effect, touched[0].effect);
    assert_eq!([who[0].maybe, touched[0].maybe], [who[0].effect == Effect::Maybe; 2]);
    who[0].effect
}

fn deleting_x() -> Details {
    let resource = v1::Resource { uri: "/w/x".into(), verb: v1::Verb::Delete.into() };
    Details { resources: vec![resource], ..Details::default() }
}

#[test]
fn a_commands_effect_follows_its_result() {
    for (text, outcome, expected) in [
        ("rm x", Outcome::Succeeded, Effect::Touched),
        ("test -e y || rm x", Outcome::Succeeded, Effect::Maybe),
        ("rm x y", Outcome::Failed, Effect::Maybe),
        ("cd /w && rm -r x", Outcome::Failed, Effect::Maybe),
        ("rm x", Outcome::Denied, Effect::Tried),
        ("rm x", Outcome::Running, Effect::Unknown),
    ] {
        let mut ledger = MemoryLedger::new();
        ledger.run("one", text, outcome);
        assert_eq!(effect(&ledger), expected, "{text}: {outcome:?}");
    }
}

#[test]
fn a_dry_run_only_tried_and_a_command_beside_a_refused_one_may_have_run() {
    let mut ledger = MemoryLedger::new();
    let mut command = header("one", Kind::Command, Outcome::Unspecified);
    command.set(v1::Flag::DryRun);
    ledger.add(command, script("rm x"));
    ledger.add(header("one", Kind::Result, Outcome::Failed), Details::default());
    assert_eq!(effect(&ledger), Effect::Tried);

    let mut ledger = MemoryLedger::new();
    ledger.run("one", "rm x", Outcome::Succeeded);
    ledger.run("one", "rm y", Outcome::Denied);
    assert_eq!(effect(&ledger), Effect::Maybe);
}

#[test]
fn a_record_with_an_outcome_of_its_own_has_its_own_effect() {
    for (kind, outcome, expected) in [
        (Kind::Proposal, Outcome::Unspecified, Effect::Planned),
        (Kind::Result, Outcome::Failed, Effect::Maybe),
        (Kind::Rollback, Outcome::Succeeded, Effect::Touched),
        (Kind::Rollback, Outcome::Failed, Effect::Maybe),
        (Kind::Egress, Outcome::Denied, Effect::Tried),
    ] {
        let mut ledger = MemoryLedger::new();
        ledger.add(header("one", kind, outcome), deleting_x());
        assert_eq!(effect(&ledger), expected, "{kind:?}: {outcome:?}");
    }
    for (outcome, expected) in [(Outcome::Failed, Effect::Maybe), (Outcome::Denied, Effect::Tried)]
    {
        let step = v1::Step { script: "rm /w/x".into(), ..Default::default() };
        let call =
            v1::NestedCall { step: Some(step), outcome: outcome.into(), ..Default::default() };
        let context = v1::ContextDetails { nested_call: Some(call.into()), ..Default::default() };
        let details = Details { body: Some(details::Body::Context(context)), ..Details::default() };
        let mut ledger = MemoryLedger::new();
        ledger.add(header("one", Kind::Context, Outcome::Unspecified), details);
        assert_eq!(effect(&ledger), expected, "a nested call: {outcome:?}");
    }
}

fn example(parameter: Parameter) -> Value {
    match parameter {
        Parameter::Index | Parameter::Last | Parameter::Limit => json!(1),
        Parameter::Opaque | Parameter::Indirect | Parameter::Exact => json!(true),
        Parameter::Severity => json!("high"),
        Parameter::Code => json!("frozen"),
        Parameter::To => json!("approve"),
        _ => json!("one"),
    }
}

#[test]
fn every_question_refuses_other_parameters_and_demands_its_required_ones() {
    struct Check(MemoryLedger);
    impl QuestionVisitor for Check {
        fn visit<Q: Question>(&mut self) {
            let parameters: Parameters = Q::PARAMETERS;
            for other in parameters.others() {
                let error = self.0.ask::<Q>(json!({other.name(): example(other)})).err().unwrap();
                let start = format!("`{}` has no parameter `{}`; it takes ", Q::NAME, other.name());
                assert!(error.to_string().starts_with(&start), "{error}");
            }
            if parameters.iter().any(|parameter| parameters.requires(parameter)) {
                let outcome = self.0.ask::<Q>(json!({}));
                assert!(matches!(outcome, Err(QueryError::BadQuery(_))), "{}", Q::NAME);
            }
        }
    }
    for_each_question(&mut Check(MemoryLedger::new()));
}

#[test]
fn freezes_are_filtered_by_what_they_cover() {
    let mut ledger = MemoryLedger::new();
    let freeze = v1::Freeze { environment: "prod*".into(), frozen: true, ..Default::default() };
    ledger.govern(Body::Freeze(freeze));
    let count = |query| ledger.ask::<FreezeRow>(query).unwrap().rows.len();
    assert_eq!(count(json!({"agent": "a", "environment": "prod-eu"})), 1);
    assert_eq!(count(json!({"environment": "dev"})), 0);
}

#[test]
fn a_limited_reader_sees_only_its_agents() {
    let mut ledger = MemoryLedger::new();
    ledger.run("mine", "ls", Outcome::Succeeded);
    let command = header("theirs", Kind::Command, Outcome::Unspecified);
    ledger.add(Header { agent: "b".into(), ..command }, script("ls"));
    let scope = Scope::from_list(&["a".to_owned()]);
    let rows = ActionRow::answer(ledger.reader(&scope), &Query::default()).unwrap().rows;
    assert_eq!(rows.iter().map(|row| &row.action[..]).collect::<Vec<_>>(), ["mine"]);
    let keys = KeyRow::answer(ledger.reader(&scope), &Query::default());
    assert_eq!(keys.err(), Some(QueryError::OutOfScope));
}

#[test]
fn an_answer_names_what_it_could_not_look_at() {
    let mut ledger = MemoryLedger::new();
    ledger.run("plain", "rm x", Outcome::Succeeded);
    let touched = |ledger: &MemoryLedger| ledger.ask::<TouchedRow>(json!({})).unwrap().completeness;
    let search = |ledger: &MemoryLedger| {
        ledger.ask::<SearchRow>(json!({"text": "absent"})).unwrap().completeness
    };
    assert!(touched(&ledger).is_whole() && search(&ledger).is_whole());

    ledger.run("opaque", "./mystery", Outcome::Succeeded);
    assert!(touched(&ledger).has(Cause::OpaqueCommand));

    let cut = v1::Cut { field: "output".into(), full_bytes: 1 << 20, ..Default::default() };
    let details = Details { cuts: vec![cut], ..Details::default() };
    ledger.add(header("long", Kind::Result, Outcome::Succeeded), details);
    assert!(search(&ledger).has(Cause::CutText));
    assert!(ledger.ask::<Story>(json!({"ref": "long"})).unwrap().completeness.has(Cause::CutText));

    let parts = vec![v1::ErasedParts { index: 1, ..Default::default() }];
    ledger.govern(Body::Erasure(v1::Erasure { parts, ..Default::default() }));
    assert!(touched(&ledger).has(Cause::Erased) && !touched(&ledger).is_conclusive());

    ledger.damage.push("a segment is torn".into());
    assert!(!touched(&ledger).is_conclusive());
}

#[test]
fn the_pager_follows_pages_that_a_server_cuts_short() {
    let mut ledger = MemoryLedger::new();
    for number in 0..7 {
        ledger.run(&number.to_string(), "ls", Outcome::Succeeded);
    }
    let server = |query: &Query| {
        let query = Query { limit: query.limit.min(Some(3)), ..query.clone() };
        let mut page = ActionRow::answer(ledger.reader(&Scope::All), &query)?;
        if query.cursor.is_none() {
            page.completeness.add(Cause::Damage, "only the first page met this");
        }
        Ok::<_, QueryError>(page)
    };
    let all = Pager::new(&Query::default(), server).collect().unwrap();
    assert_eq!(all.rows, ledger.ask::<ActionRow>(json!({})).unwrap().rows);
    assert!(all.next.is_none() && !all.completeness.is_conclusive());

    let some = Pager::new(&Query { limit: Some(4), ..Query::default() }, server).collect().unwrap();
    assert!(some.rows.len() == 4 && some.next.is_some());

    let stuck = |_: &Query| ledger.ask::<ActionRow>(json!({"limit": 1}));
    assert!(Pager::new(&Query::default(), stuck).collect().is_err());
}
