//! What was touched: a tree of resources for each verb.

use askama::Template;
use deedbook_proto::Word;
use deedbook_query::{Effect, answers::TouchedRow, resource, text::counted};
use itertools::Itertools;

use crate::{
    Result,
    console::{
        link::Link,
        request::PageRequest,
        sheet::{Sheet, Shown},
        table::Cell,
    },
};

const PAGE_ROWS: usize = 1_000;
/// The filters that a link to `who` keeps.
const FILTERS_KEPT: &[&str] = &["verb", "agent", "run", "class", "environment", "since", "until"];
/// What lies deeper is one name.
const DEPTH_MAX: usize = 24;
/// The gravest first, each with its tone.
const VERBS: [(&str, &str); 6] = [
    ("delete", "bad"),
    ("update", "warn"),
    ("create", "good"),
    ("execute", "note"),
    ("connect", "accent"),
    ("read", "plain"),
];

/// A tree, flattened in the order in which it is written.
enum Entry {
    Open(Cell, usize),
    Leaf(Cell, Vec<Cell>),
    Close,
}

struct Tree {
    verb: Cell,
    count: String,
    entries: Vec<Entry>,
}

#[derive(Template)]
#[template(path = "touched.html", config = "src/console/askama.toml")]
struct Touched {
    trees: Vec<Tree>,
    /// What to say if there is no tree.
    none: &'static str,
}

/// One resource under one verb, with a row for each basis.
struct Item<'a> {
    path: Vec<&'a str>,
    rows: Vec<&'a TouchedRow>,
}

/// The scheme with its host, and then each name with the slash that follows it.
fn path(uri: &str) -> Vec<&str> {
    let start = uri.find("://").map_or(0, |at| at + 3);
    let cuts = uri[start..].match_indices('/').map(|(at, _)| start + at + 1).take(DEPTH_MAX);
    let ends = [0].into_iter().chain(cuts).chain([uri.len()]).dedup();
    ends.tuple_windows().map(|(from, to)| &uri[from..to]).collect()
}

/// The part of a resource from `depth` to `end`.
fn name(item: &Item, depth: usize, end: usize) -> String {
    let [above, whole] =
        [depth, end].map(|it| resource::display(&item.path[..it].concat()).into_owned());
    whole.strip_prefix(&above).filter(|rest| !rest.is_empty()).unwrap_or(&whole).to_owned()
}

fn leaf(item: &Item, depth: usize, who: &Link) -> Entry {
    let best = item.rows.iter().max_by_key(|row| (row.effect, row.grade));
    let mut traits = Vec::new();
    // That it was touched goes without saying in this tree.
    if let Some(row) = best.filter(|row| row.effect != Effect::Touched) {
        traits.push(Cell::effect(row.effect));
    }
    let bases = item.rows.iter().map(|row| row.basis.word()).join(", ");
    traits.push(Cell::new(bases).look("quiet"));
    traits.extend(best.map(|row| Cell::grade(row.grade)));
    let who = who.clone().with("resource", item.path.concat());
    let references: Vec<_> = item.rows.iter().flat_map(|row| &row.refs).unique().collect();
    let count = counted(references.len() as u64, "action");
    traits.push(
        match references[..] {
            // A record about a whole run has no action to tell of.
            [only] if !only.ends_with('/') => Cell::new("why").to(Link::action(only)),
            _ => Cell::new(count).to(who.clone()),
        }
        .look("lead"),
    );
    Entry::Leaf(Cell::new(name(item, depth, item.path.len())).look("code").to(who), traits)
}

/// `items` are sorted, and share the first `depth` parts of their paths.
fn grow(items: &[Item], depth: usize, who: &Link, entries: &mut Vec<Entry>) {
    for group in items.chunk_by(|a, b| a.path.get(depth) == b.path.get(depth)) {
        let [first, .., last] = group else {
            entries.extend(group.iter().map(|item| leaf(item, depth, who)));
            continue;
        };
        let shared = first.path.iter().zip(&last.path).take_while(|(a, b)| a == b).count();
        entries.push(Entry::Open(Cell::new(name(first, depth, shared)).look("code"), group.len()));
        grow(group, shared, who, entries);
        entries.push(Entry::Close);
    }
}

pub(super) fn show(request: &PageRequest) -> Result<Shown> {
    let rows = request.query.limit.unwrap_or(PAGE_ROWS).min(PAGE_ROWS);
    let answer = request.ask::<TouchedRow>(&request.limited(rows))?;
    if answer.next.is_some() || request.query.cursor.is_some() {
        request.note("these are the trees of one page of resources; other pages may hold any verb");
    }
    let who = request.here.carry("who", FILTERS_KEPT);
    let mut trees = Vec::new();
    let rank = |verb: &str| VERBS.iter().position(|(known, _)| *known == verb);
    for verb in answer.rows.iter().map(|row| &row.verb).unique().sorted_by_key(|it| rank(it)) {
        let own = answer.rows.iter().filter(|row| row.verb == *verb);
        let by_path = own.into_group_map_by(|row| path(&row.resource));
        let mut items: Vec<_> =
            by_path.into_iter().map(|(path, rows)| Item { path, rows }).collect();
        items.sort_by(|a, b| a.path.cmp(&b.path));
        let mut entries = Vec::new();
        grow(&items, 0, &who, &mut entries);
        let verb = Cell::toned(verb, rank(verb).map_or("plain", |rank| VERBS[rank].1));
        trees.push(Tree { verb, count: counted(items.len() as u64, "resource"), entries });
    }
    let none = request.if_none("The records name no resource that matches.");
    Sheet { next: answer.next, ..Sheet::of(&Touched { trees, none })? }.shown()
}
