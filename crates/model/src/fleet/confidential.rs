//! Text of the user's that may hold a secret.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::generation::digest;

/// Text that is compared, stored and shown only as its digest. Read back from a record, it has no text.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Confidential {
    digest: String,
    #[serde(skip)]
    text: Option<Arc<str>>,
}

impl Confidential {
    /// Line ends, and space at the end of the text, are not part of it.
    pub fn new(text: &str) -> Confidential {
        let text = text.replace("\r\n", "\n");
        let text = text.trim_end();
        Confidential {
            digest: format!("sha256:{}", digest(text.as_bytes(), 16)),
            text: Some(text.into()),
        }
    }

    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The text, if it came from the file.
    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }
}

impl PartialEq for Confidential {
    fn eq(&self, other: &Confidential) -> bool {
        self.digest == other.digest
    }
}

impl fmt::Debug for Confidential {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.digest)
    }
}

#[cfg(test)]
mod tests {
    use super::Confidential;

    #[test]
    fn only_the_digest_is_stored_or_shown() {
        let written = Confidential::new("export TOKEN=hunter2\r\n");
        let stored = serde_json::to_string(&written).unwrap();
        assert!(!format!("{stored}{written:?}").contains("hunter2"));
        let read: Confidential = serde_json::from_str(&stored).unwrap();
        assert_eq!(
            (read.text(), written.text()),
            (None, Some("export TOKEN=hunter2"))
        );
        assert_eq!(read, Confidential::new("export TOKEN=hunter2"));
    }
}
