//! Plans, checks and events as text, Markdown, HTML and SARIF. Every function is pure and returns a `String`.
//!
//! Names and messages come from users and servers, so each format escapes all of them.

mod causes;
mod groups;
pub mod html;
pub mod markdown;
pub mod sarif;
mod summary;
pub mod text;
mod upgrade;
mod words;
