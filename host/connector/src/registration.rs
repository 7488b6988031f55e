//! A connector that needs a large library is a crate of its own, which registers its driver as the binary starts.
//! So no other layer is compiled against those libraries, and a build may leave any of them out.

use std::sync::OnceLock;

use anyhow::Result;

pub struct Registration<D> {
    connector: &'static str,
    driver: OnceLock<D>,
}

impl<D> Registration<D> {
    pub(crate) const fn new(connector: &'static str) -> Self {
        Self { connector, driver: OnceLock::new() }
    }

    /// The first driver stays.
    pub fn register(&self, driver: D) {
        self.driver.get_or_init(|| driver);
    }

    pub fn driver(&self) -> Result<&D> {
        self.driver.get().ok_or_else(|| millrace_remote::absent(self.connector))
    }
}
