//! Text, plots and traces of the results that `import` reads from other tools' files.

pub mod allocs;
pub mod heap;
pub mod model;
