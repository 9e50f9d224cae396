//! Plans, checks and events as text, Markdown and HTML. Every function is pure and returns a `String`.
//!
//! Names and messages come from users and servers, so each format escapes all of them.

mod causes;
mod groups;
pub mod html;
pub mod markdown;
mod summary;
pub mod text;
mod words;
