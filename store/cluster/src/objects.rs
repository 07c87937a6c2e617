//! Sealed files in the object store, read through a bounded cache of checked blocks.
//!
//! An object has a random name and is written once, so no conditional write is needed, and a
//! request that arrives twice or late does no harm. PostgreSQL says which objects count.

use std::{
    io,
    num::NonZeroUsize,
    ops::Range,
    time::{Duration, Instant},
};

use bytes::Bytes;
use deedbook_proto::error::Result;
use http::Uri;
use lru::LruCache;
use object_store::{
    BackoffConfig, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
    path::Path,
};
use parking_lot::Mutex;

use super::{
    blocking::{away, failure, wait},
    config::{Config, refuse},
    platform::{Platform, required_credential},
    transport::Transport,
};

const BLOCK_BYTES: usize = 64 << 10;
const HASH_BYTES: usize = 16;
const BLOCKS_AT_ONCE: usize = 64;
const PATIENCE: Duration = Duration::from_secs(4);
/// A transfer gets another second for this many bytes.
const BYTES_A_SECOND: usize = 1 << 20;
/// A write holds up no commit, so even a small one gets as long as this many bytes do.
const PUT_AS_BYTES: usize = 16 << 20;
/// After a failure, reads fail at once for this long, so that they hold up no commit.
const REST: Duration = Duration::from_secs(1);
pub(super) const MARK: &str = "checkpoint";

#[derive(Clone)]
pub(super) struct Object {
    pub id: i64,
    pub size: u64,
    /// The start of each block's BLAKE3 hash.
    pub hashes: Bytes,
}

pub(super) struct Objects {
    store: AmazonS3,
    prefix: String,
    blocks: Mutex<LruCache<(i64, usize), Bytes>>,
    last_failure: Mutex<Option<(Instant, String)>>,
}

fn block_hash(block: &[u8]) -> [u8; HASH_BYTES] {
    let hash = blake3::hash(block);
    std::array::from_fn(|at| hash.as_bytes()[at])
}

impl Objects {
    pub fn new(config: &Config, platform: &dyn Platform) -> Result<Self> {
        let endpoint = config.s3_endpoint.trim();
        let uri = endpoint.parse::<Uri>().ok().filter(|_| !endpoint.contains(['@', ',', '?']));
        let uri = uri.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.ok_or_else(|| refuse("s3_endpoint", "is not like https://HOST:PORT"))?;
        if uri.scheme_str() == Some("http") {
            config.allow_plain_text("s3_endpoint", uri.host().unwrap_or_default())?;
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        for (setting, word) in [("s3_bucket", &config.s3_bucket), ("s3_region", &config.s3_region)]
        {
            if word.is_empty() || !word.bytes().all(is_plain) {
                return Err(refuse(setting, "must be made of letters, digits, `-`, `.` and `_`"));
            }
        }
        let retry = RetryConfig {
            backoff: BackoffConfig::default(),
            max_retries: 2,
            retry_timeout: Duration::from_secs(60),
        };
        let mut builder = AmazonS3Builder::new()
            .with_endpoint(endpoint)
            .with_bucket_name(&config.s3_bucket)
            .with_region(&config.s3_region)
            .with_access_key_id(in_header(required_credential(
                platform,
                "DEEDBOOK_S3_ACCESS_KEY",
            )?)?)
            .with_secret_access_key(required_credential(platform, "DEEDBOOK_S3_SECRET_KEY")?)
            .with_disable_bulk_delete(true)
            .with_retry(retry)
            .with_http_connector(Transport(
                platform.http_client(endpoint, config.s3_ca.as_deref())?,
            ));
        if let Some(token) = platform.credential("DEEDBOOK_S3_SESSION_TOKEN")? {
            builder = builder.with_token(in_header(token)?);
        }
        // `new` would allocate every place at once.
        let mut blocks = LruCache::unbounded();
        let places = NonZeroUsize::new(config.cache_bytes / 2 / BLOCK_BYTES);
        blocks.resize(places.unwrap_or(NonZeroUsize::MIN));
        Ok(Self {
            store: builder.build().map_err(|error| refuse("s3_endpoint", error))?,
            prefix: config.name.clone(),
            blocks: Mutex::new(blocks),
            last_failure: Mutex::default(),
        })
    }

    fn path(&self, name: &str) -> Path {
        Path::from(format!("{}/{name}", self.prefix))
    }

    fn path_of(&self, id: i64) -> Path {
        self.path(&format!("files/{id:016x}"))
    }

    /// `None` if there is no such object.
    fn call<T>(
        &self,
        bytes: usize,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> io::Result<Option<T>> {
        let answer = async {
            match request.await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                other => other.map(Some).map_err(failure),
            }
        };
        wait(PATIENCE + Duration::from_secs((bytes / BYTES_A_SECOND) as u64), answer).map_err(
            |error| {
                // The body of a refusal can repeat the request's credentials.
                let error = error.to_string();
                let code = error.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
                let before = error.split('<').next().unwrap_or_default();
                let error = format!("the object store: {before}{}", code.unwrap_or_default().0);
                *self.last_failure.lock() = Some((Instant::now(), error.clone()));
                away(error)
            },
        )
    }

    fn put(&self, path: &Path, bytes: Bytes) -> io::Result<()> {
        let stored =
            self.call(bytes.len().max(PUT_AS_BYTES), self.store.put(path, bytes.into()))?;
        stored.map(drop).ok_or_else(|| io::Error::other("the object store has no such bucket"))
    }

    pub fn upload(&self, id: i64, bytes: Bytes) -> io::Result<Object> {
        let hashes: Vec<u8> = bytes.chunks(BLOCK_BYTES).flat_map(block_hash).collect();
        let object = Object { id, size: bytes.len() as u64, hashes: hashes.into() };
        self.put(&self.path_of(id), bytes).map(|()| object)
    }

    pub fn delete(&self, id: i64) -> io::Result<()> {
        self.call(0, self.store.delete(&self.path_of(id))).map(drop)
    }

    pub fn mark(&self) -> io::Result<Option<Bytes>> {
        self.call(0, async { self.store.get(&self.path(MARK)).await?.bytes().await })
    }

    pub fn put_mark(&self, bytes: Vec<u8>) -> io::Result<()> {
        self.put(&self.path(MARK), bytes.into())
    }

    /// Keeps those blocks that are right, from block `first` on, and returns them.
    pub fn keep(&self, object: &Object, first: usize, bytes: &[u8]) -> Vec<Bytes> {
        let hashes = object.hashes.as_chunks::<HASH_BYTES>().0.iter().enumerate().skip(first);
        let keep = |(block, (number, hash)): (&[u8], (usize, &[u8; HASH_BYTES]))| {
            // A copy, as a slice would keep the whole answer in memory.
            let block = (block_hash(block) == *hash).then(|| Bytes::copy_from_slice(block))?;
            self.blocks.lock().put((object.id, number), block.clone());
            Some(block)
        };
        bytes.chunks(BLOCK_BYTES).zip(hashes).map_while(keep).collect()
    }

    pub fn forget(&self, object: &Object) {
        let mut blocks = self.blocks.lock();
        (0..object.hashes.len() / HASH_BYTES)
            .for_each(|number| drop(blocks.pop(&(object.id, number))));
    }

    /// At least the first of the blocks.
    fn fetch(&self, object: &Object, numbers: Range<usize>) -> io::Result<Vec<Bytes>> {
        if let Some((_, error)) =
            self.last_failure.lock().clone().filter(|it| it.0.elapsed() < REST)
        {
            return Err(away(error));
        }
        let (path, offset) = (self.path_of(object.id), |number| (number * BLOCK_BYTES) as u64);
        let range = offset(numbers.start)..offset(numbers.end).min(object.size);
        let bytes = self.call(numbers.len() * BLOCK_BYTES, self.store.get_range(&path, range))?;
        let bytes = bytes.ok_or_else(|| io::Error::other(format!("the object {path} is gone")))?;
        Some(self.keep(object, numbers.start, &bytes)).filter(|kept| !kept.is_empty()).ok_or_else(
            || {
                let at = offset(numbers.start);
                io::Error::other(format!("the object {path} is altered, after byte {at}"))
            },
        )
    }

    pub fn read_at(&self, object: &Object, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = object.size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let (mut at, mut rest) = (offset as usize, &mut buffer[..wanted]);
        let mut fetched = Vec::new().into_iter();
        while !rest.is_empty() {
            let (number, last) = (at / BLOCK_BYTES, (at + rest.len() - 1) / BLOCK_BYTES);
            let cached = || self.blocks.lock().get(&(object.id, number)).cloned();
            let Some(block) = fetched.next().or_else(cached) else {
                let numbers = number..(last + 1).min(number + BLOCKS_AT_ONCE);
                fetched = self.fetch(object, numbers)?.into_iter();
                continue;
            };
            let part = block.get(at % BLOCK_BYTES..).filter(|part| !part.is_empty());
            let part = part.ok_or_else(|| io::Error::other("an object is shorter than listed"))?;
            let length = part.len().min(rest.len());
            rest[..length].copy_from_slice(&part[..length]);
            (at, rest) = (at + length, &mut rest[length..]);
        }
        Ok(wanted)
    }
}

fn in_header(credential: String) -> Result<String> {
    match credential.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => Ok(credential),
        false => Err(deedbook_proto::error::Error::invalid(
            "the object store's access key or session token holds a character that none has",
        )),
    }
}
