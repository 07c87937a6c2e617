//! The end of an import: the worst findings among what it stored.

use std::cmp::Reverse;

use deedbook_proto::Word;
use deedbook_query::{
    Query,
    answers::RecordRow,
    findings::{Finding, Severity},
    text::counted,
};
use itertools::Itertools;

use super::{Context, output};
use crate::{Result, open::Source};

const FINDINGS_SHOWN: usize = 3;

fn source(context: &Context) -> Result<Source> {
    context.location()?.source(&|_, _| ())
}

/// The index that the next record will get. It is 0 where there is no ledger yet.
pub(super) fn next_index(context: &Context) -> u64 {
    let mut query = Query::default();
    query.last = Some(1);
    let answer = source(context).and_then(|source| source.ask::<RecordRow>(&query));
    answer.map_or(0, |answer| answer.ledger_size)
}

/// Lists the findings of the actions with a record from the index `start` on, worst first.
fn since(context: &Context, start: u64) -> Result<Vec<Finding>> {
    let mut query = Query::default();
    query.index = Some(start);
    query.severity = Some(Severity::Medium);
    let source = source(context)?;
    let mut pager = source.pages::<Finding>(&query);
    let mut findings = Vec::new();
    while let Some(page) = pager.next_page()? {
        findings.extend(page.into_iter().filter(|finding| finding.reference.is_some()));
    }
    findings.sort_by_key(|it| (Reverse(it.severity), it.uncertain, Reverse(it.time)));
    Ok(findings)
}

/// Prints the worst findings from the index `start` on, and what to ask next.
pub(super) fn print(context: &Context, start: u64) -> Result<()> {
    // An importer's key may write to a server that its holder may not read.
    let Ok(findings) = since(context, start) else {
        return output::line("Next: deedbook findings");
    };
    let Some(worst) = findings.first() else { return output::line("Next: deedbook runs") };
    let groups = findings.chunk_by(|a, b| a.severity == b.severity);
    let counts = groups.map(|group| format!("{} {}", group.len(), group[0].severity.word()));
    let total = counted(findings.len() as u64, "finding");
    let mut lines = vec![format!("{total} ({}). The worst:", counts.format(", "))];
    for finding in findings.iter().take(FINDINGS_SHOWN) {
        let reference = output::inert(finding.reference.as_deref().unwrap_or_default());
        let doubt = if finding.uncertain { ", uncertain" } else { "" };
        let severity = finding.severity.word();
        lines.push(format!("  {} ({severity}{doubt}) in {reference}", finding.code.word()));
        let sentence = finding.detail.as_deref().unwrap_or(&finding.message);
        lines.push(format!("    {}", output::inert(sentence)));
    }
    let reference = output::inert(worst.reference.as_deref().unwrap_or_default());
    let reference = shlex::try_quote(&reference).unwrap_or_default();
    lines.push(format!("Next: deedbook why {reference}, or deedbook findings"));
    output::lines(lines)
}
