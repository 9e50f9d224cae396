//! Plans, checks and events as text, Markdown and HTML.
