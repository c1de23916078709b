//! Runs a query on another thread, so that the screen keeps responding to keys.

use std::thread::{self, JoinHandle};

use anyhow::Result;

/// The latest result of a query, with the key that says what was asked.
///
/// One query runs at a time. Keys that are wanted only while it runs are skipped, so holding an
/// arrow key down builds no backlog.
pub struct Background<K, V> {
    running: Option<(K, JoinHandle<Result<V>>)>,
    finished: Option<(K, Result<V>)>,
}

impl<K, V> Default for Background<K, V> {
    fn default() -> Self {
        Background { running: None, finished: None }
    }
}

impl<K: PartialEq, V: Send + 'static> Background<K, V> {
    /// Starts `query`, unless one is running or the result for `key` is already here.
    pub fn request(&mut self, key: K, query: impl FnOnce() -> Result<V> + Send + 'static) {
        if self.running.is_none() && self.key() != Some(&key) {
            self.running = Some((key, thread::spawn(query)));
        }
    }

    /// Takes the result of the running query if it has finished, and returns whether it had.
    pub fn collect(&mut self) -> bool {
        let Some((key, thread)) = self.running.take_if(|(_, thread)| thread.is_finished()) else {
            return false;
        };
        let result = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.finished = Some((key, result));
        true
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// The key of the latest result.
    pub fn key(&self) -> Option<&K> {
        self.finished.as_ref().map(|(key, _)| key)
    }

    pub fn value(&self) -> Option<&V> {
        self.finished.as_ref()?.1.as_ref().ok()
    }

    pub fn value_mut(&mut self) -> Option<&mut V> {
        self.finished.as_mut()?.1.as_mut().ok()
    }

    pub fn error(&self) -> Option<&anyhow::Error> {
        self.finished.as_ref()?.1.as_ref().err()
    }
}
