//! A hash of everything that a result depends on: the analyzer, its options and the captures.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::Xxh3Default;

/// The type and the owner of the ELF note in which a linker stores a hash of the whole program.
const BUILD_ID_NOTE: &[u8] = b"\x03\0\0\0GNU\0";

#[derive(Clone)]
pub struct InputFingerprint(Xxh3Default);

impl InputFingerprint {
    /// Hashes the executable rather than its version number, which two builds may share.
    pub fn of_analyzer(options: &str) -> Result<Self> {
        let mut fingerprint = InputFingerprint(Xxh3Default::new());
        fingerprint.add_program().context("cannot read tacho itself, to tell if it changed")?;
        fingerprint.add(options.as_bytes());
        Ok(fingerprint)
    }

    /// Hashes the files' contents, because a copy changes their timestamps and an edit may not.
    pub fn with_files(&self, files: &[PathBuf]) -> Result<String> {
        let mut fingerprint = self.clone();
        for file in files {
            fingerprint.add(file.as_os_str().as_encoded_bytes());
            (File::open(file).and_then(|file| fingerprint.add_all(file)))
                .with_context(|| format!("cannot read {}", file.display()))?;
        }
        Ok(format!("{:032x}", fingerprint.0.digest128()))
    }

    fn add_program(&mut self) -> io::Result<()> {
        // On Linux this is the running program, even if its file has just been replaced.
        let mut program =
            File::open("/proc/self/exe").or_else(|_| File::open(env::current_exe()?))?;
        let mut head = [0; 4096];
        program.read_exact(&mut head)?;
        self.add(&head);
        self.add(&program.metadata()?.len().to_le_bytes());
        match memchr::memmem::find(&head, BUILD_ID_NOTE) {
            Some(_) => Ok(()),
            None => self.add_all(program),
        }
    }

    fn add(&mut self, bytes: &[u8]) {
        self.0.update(&(bytes.len() as u64).to_le_bytes());
        self.0.update(bytes);
    }

    fn add_all(&mut self, mut input: File) -> io::Result<()> {
        let mut block = [0; 1 << 16];
        loop {
            match input.read(&mut block)? {
                0 => return Ok(()),
                length => self.0.update(&block[..length]),
            }
        }
    }
}
