//! Seeded random numbers in plain arithmetic, so that no library update can change a capture.

use std::hash::Hasher;

/// A 64-bit linear congruential generator, which is seeded by hashing things into it.
#[derive(Clone, Default)]
pub struct NoiseGenerator(u64);

impl NoiseGenerator {
    fn advance(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.0
    }

    /// A uniform random number from 0 to 1.
    pub fn uniform(&mut self) -> f64 {
        (self.advance() >> 32) as f64 / (1u64 << 32) as f64
    }

    /// A roughly normal random number with a mean of 1 and this standard deviation.
    pub fn factor(&mut self, deviation: f64) -> f64 {
        1.0 + deviation * 2.0 * (self.uniform() + self.uniform() + self.uniform() - 1.5)
    }
}

impl Hasher for NoiseGenerator {
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.0 = self.advance().rotate_left(29) ^ u64::from(byte);
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
