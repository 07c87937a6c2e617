//! The tree as C2SP tiles.

use axum::{
    extract::State,
    http::{Uri, header},
    response::IntoResponse,
};
use deedbook_proto::{leaf::LEAF_BYTES, tile::Tile};
use deedbook_query::Snapshot;
use deedbook_store::History;

use super::access::{Access, Api};
use crate::{Error, ErrorKind, Result, net::HttpResult};

pub(super) async fn tile(
    State(api): State<Api>,
    access: Access,
    uri: Uri,
) -> HttpResult<impl IntoResponse> {
    access.require_all_agents()?;
    let tile = Tile::parse(uri.path().trim_start_matches('/'));
    let tile = tile.filter(|tile| tile.leaves().end <= access.history.size());
    let tile = tile.ok_or_else(|| Error::new(ErrorKind::NotFound, "the tree has no such tile"))?;
    let bytes = api.workers.quick(move || read(&access.history, &tile)).await?;
    // Not immutable: the tiles of a ledger that lost history change under its new origin.
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], bytes))
}

fn read(history: &History, tile: &Tile) -> Result<Vec<u8>> {
    if !tile.holds_entries {
        return Ok(history
            .subtree_roots(tile.leaves_per_hash, tile.hashes.clone())?
            .into_flattened());
    }
    let length = (LEAF_BYTES as u16).to_be_bytes();
    let leaves = history.leaves(tile.leaves())?;
    Ok(leaves.iter().flat_map(|leaf| length.into_iter().chain(leaf.0)).collect())
}
