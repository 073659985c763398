pub mod first_level;
pub mod models;
pub mod plan;
