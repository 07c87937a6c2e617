//! What an action changed and who met those things afterwards, as a picture and as tables.

use askama::Template;
use deedbook_proto::Word;
use deedbook_query::{
    answers::{Affected, Change, Impact, Undo},
    resource,
};

use super::{action::heading, lists::run_cell};
use crate::{
    Result,
    console::{
        link::Link,
        request::PageRequest,
        sheet::{Sheet, Shown},
        table::{Cell, Table},
        text,
    },
};

const NODES_MAX: usize = 12;
const ROWS_MAX: usize = 1_000;
const NODE_WIDTH: usize = 300;
const NODE_HEIGHT: usize = 52;
const NODE_CHARS: usize = 35;
const COLUMN_PITCH: usize = 390;
const ROW_PITCH: usize = 64;
const CAPTION_HEIGHT: usize = 30;

struct Node {
    x: usize,
    y: usize,
    label: String,
    whole: String,
    below: String,
    tone: &'static str,
    link: Link,
}

#[derive(Template)]
#[template(path = "impact.html", config = "src/console/askama.toml")]
struct Picture {
    captions: Vec<(usize, String)>,
    nodes: Vec<Node>,
    edges: Vec<String>,
    height: usize,
    snapshot: Option<String>,
    changes: Option<Table>,
    affected: Table,
}

fn undo(change: &Change) -> (&'static str, &'static str) {
    match change.undo {
        Undo::RolledBack => ("rolled back", "note"),
        Undo::Snapshot => ("a snapshot would undo it", "good"),
        Undo::Recorded => ("the ledger holds what it lost", "good"),
        _ if !change.copies.is_empty() => {
            ("the ledger holds some of what it may have lost", "warn")
        }
        Undo::Reversible => ("reversible, by its plan", "good"),
        Undo::Irreversible => ("irreversible", "bad"),
        _ => ("no known way back", "warn"),
    }
}

fn what(met: &Affected) -> (&str, Link) {
    let link = Link::subject(met.reference.as_deref(), &met.agent, &met.run);
    (met.summary.as_ref().or(met.action.as_ref()).unwrap_or(&met.run), link)
}

fn node(whole: &str, below: &str, tone: &'static str, link: Link) -> Node {
    let label = text::clipped(whole, NODE_CHARS);
    let below = text::clipped(below, NODE_CHARS + 8);
    Node { x: 0, y: 0, label, whole: whole.to_owned(), below, tone, link }
}

fn resource_node(uri: &str, below: &str, tone: &'static str) -> Node {
    let name = resource::display(uri);
    Node {
        label: text::clipped_at_start(&name, NODE_CHARS),
        ..node(&name, below, tone, Link::who(uri))
    }
}

fn edge(from: &Node, to: &Node) -> String {
    let start = from.x + NODE_WIDTH;
    let end = to.x;
    let [y, to_y] = [from.y, to.y].map(|y| y + NODE_HEIGHT / 2);
    let middle = (start + end) / 2;
    format!("M{start},{y} C{middle},{y} {middle},{to_y} {end},{to_y}")
}

/// Whether to draw a line between two names. A glob stands for the folder that it starts from.
fn meet(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|uri| match uri.split_once(['*', '[']) {
        Some((fixed, _)) => fixed.rsplit_once('/').map_or(fixed, |(folder, _)| folder),
        None => uri,
    });
    resource::is_within(a, b) || resource::is_within(b, a)
}

fn caption(label: &str, count: usize) -> String {
    match count {
        0 => format!("{label}: none known"),
        1..=NODES_MAX => label.to_owned(),
        _ => format!("{label}: the first {NODES_MAX} of {count}"),
    }
}

fn draw(impact: &Impact, picture: &mut Picture) {
    let mut columns: Vec<(String, Vec<Node>)> = Vec::new();
    let mut uris = Vec::new();
    let mut middle = Vec::new();
    if let Some(action) = &impact.action {
        let summary = action.summary.as_ref().unwrap_or(&action.action);
        let status = action.status.word();
        let origin = node(
            summary,
            &format!("{} · {status}", action.agent),
            "accent",
            Link::action(&action.reference),
        );
        columns.push(("This action".into(), vec![origin]));
    }
    for change in impact.changes.iter().take(NODES_MAX) {
        let (way_back, tone) = undo(change);
        uris.push(&change.resource);
        middle.push(resource_node(
            &change.resource,
            &format!("{} · {way_back}", change.verb),
            tone,
        ));
    }
    if let Some(source) = &impact.source {
        uris.push(source);
        columns.push(("Source".into(), vec![resource_node(source, "what was read", "accent")]));
    } else {
        columns.push((caption("Changed", impact.changes.len()), middle));
    }
    let later = impact.affected.iter().take(NODES_MAX).map(|met| {
        let (label, link) = what(met);
        let status = met.status.map_or("told", Word::word);
        node(label, &format!("{} · {status} · {}", met.verb, met.agent), text::tone(status), link)
    });
    let label = if impact.source.is_some() { "Readers" } else { "Met it afterwards" };
    columns.push((caption(label, impact.affected.len()), later.collect()));

    let rows = columns.iter().map(|(_, nodes)| nodes.len()).max().unwrap_or(1);
    for (column, (caption, nodes)) in columns.iter_mut().enumerate() {
        let top = CAPTION_HEIGHT + (rows - nodes.len()) * ROW_PITCH / 2;
        picture.captions.push((column * COLUMN_PITCH, caption.clone()));
        for (row, node) in nodes.iter_mut().enumerate() {
            node.x = column * COLUMN_PITCH;
            node.y = top + row * ROW_PITCH;
        }
    }
    if let [origin @ .., (_, things), (_, later)] = &columns[..] {
        for (thing, uri) in things.iter().zip(uris) {
            picture.edges.extend(origin.iter().flat_map(|it| &it.1).map(|it| edge(it, thing)));
            let met = later.iter().zip(&impact.affected).filter(|(_, it)| meet(uri, &it.resource));
            picture.edges.extend(met.map(|(node, _)| edge(thing, node)));
        }
    }
    picture.height = CAPTION_HEIGHT + rows * ROW_PITCH;
    picture.nodes = columns.into_iter().flat_map(|(_, nodes)| nodes).collect();
}

fn change_cells(change: &Change) -> Vec<Cell> {
    let (way_back, tone) = undo(change);
    let doubt = if change.certain { "" } else { ", perhaps" };
    vec![
        Cell::new(resource::display(&change.resource))
            .look("code main")
            .to(Link::who(&change.resource)),
        Cell::new(format!("{}{doubt}", change.verb)).below(change.basis.word().to_owned()),
        Cell::toned(way_back, tone),
    ]
}

fn affected_cells(met: &Affected) -> Vec<Cell> {
    let (label, link) = what(met);
    let how = format!("{} {}", met.verb, resource::display(&met.resource));
    vec![
        Cell::new(label).look("code main").to(link).below(how),
        met.status.map_or(Cell::maybe(None), |status| Cell::badge(status.word())),
        run_cell(&met.agent, &met.run),
        Cell::time(&met.time),
    ]
}

pub(super) fn show(request: &PageRequest) -> Result<Shown> {
    let impact: Impact = request.one()?;
    if impact.changes.len().max(impact.affected.len()) > ROWS_MAX {
        request.note(format!(
            "a table here has at most {ROWS_MAX} rows; `deedbook impact` lists more"
        ));
    }
    let also = if impact.snapshot_is_earlier { ", which also undoes earlier commands" } else { "" };
    let mut picture = Picture {
        captions: Vec::new(),
        nodes: Vec::new(),
        edges: Vec::new(),
        height: 0,
        snapshot: impact.snapshot.as_ref().map(|name| format!("{name}{also}")),
        changes: impact.action.as_ref().map(|_| Table {
            headings: &["Resource", "How", "Way back"],
            rows: impact.changes.iter().take(ROWS_MAX).map(change_cells).collect(),
            none: request.if_none("It changed nothing that the records name."),
        }),
        affected: Table {
            headings: &["Action", "Status", "Run", "Time (UTC)"],
            rows: impact.affected.iter().take(ROWS_MAX).map(affected_cells).collect(),
            none: request.if_none("The records name nobody."),
        },
    };
    draw(&impact, &mut picture);
    let mut sheet = Sheet::of(&picture)?;
    if let Some(row) = &impact.action {
        sheet = heading(row, sheet);
        sheet.trail.push(Cell::new("Impact"));
        sheet.related.push(Cell::new("Story").to(Link::action(&row.reference)));
    }
    sheet.shown()
}
