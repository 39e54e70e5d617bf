use crate::{abi, Result};
use serde::{de::DeserializeOwned, Serialize};
use serde_json::{from_value, to_value};
use std::time::Duration;

fn request(key: &str, value: &impl Serialize) -> Result<abi::KeyRequest> {
    Ok(abi::KeyRequest { key: key.into(), value: to_value(value)?, ..Default::default() })
}

/// Rounds up, since to the host 0 means no limit.
pub(crate) fn millis(duration: Duration) -> i64 {
    ((duration.as_nanos() + 999_999) / 1_000_000).try_into().unwrap_or(i64::MAX)
}

/// Lives for one pass. A key is the plugin's own, or `plugin/key` for another's, which needs a grant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct State;

impl State {
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Ok(from_value(abi::state_get(&request(key, &())?)?)?)
    }

    /// Stores a value as JSON. A null removes the key.
    pub fn set(&self, key: &str, value: &impl Serialize) -> Result {
        abi::state_set(&request(key, value)?).map(drop)
    }
}

/// Outlives a pass, but may forget at any time. It is private to the plugin and the object's namespace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cache;

impl Cache {
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Ok(from_value(abi::cache_get(&request(key, &())?)?)?)
    }

    /// Stores a value as JSON for at most `ttl`, or with none until there is no room. A null removes the key.
    pub fn set(&self, key: &str, value: &impl Serialize, ttl: Option<Duration>) -> Result {
        let ttl_millis = ttl.map_or(0, |ttl| millis(ttl).max(1));
        abi::cache_set(&abi::KeyRequest { ttl_millis, ..request(key, value)? }).map(drop)
    }
}
