//! Wraps, indents and colours lines. All text passes through [`harmless`] here.

use remuda_model::wrap::{WIDTH, columns, wrap};

use super::{Style, shell};
use crate::summary::{Headline, Tone};
use crate::words::{first, harmless, number, some_of};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ink {
    Plain,
    Bold,
    Dim,
    Red,
    Green,
    Yellow,
    Cyan,
}

impl From<Tone> for Ink {
    fn from(tone: Tone) -> Ink {
        match tone {
            Tone::Bad => Ink::Red,
            Tone::Unsure => Ink::Yellow,
            Tone::Good => Ink::Green,
        }
    }
}

impl Ink {
    /// Colours text that is already harmless.
    pub(super) fn paint(self, text: &str, style: Style) -> String {
        let code = match self {
            Ink::Plain => None,
            Ink::Bold => Some("1"),
            Ink::Dim => Some("2"),
            Ink::Red => Some("1;31"),
            Ink::Green => Some("1;32"),
            Ink::Yellow => Some("1;33"),
            Ink::Cyan => Some("36"),
        };
        match code {
            Some(code) if style.colour => format!("\x1b[{code}m{text}\x1b[0m"),
            _ => text.to_owned(),
        }
    }
}

/// A report being written.
pub(super) struct Page {
    text: String,
    style: Style,
    /// Whether anything was left out.
    cut: bool,
}

impl Page {
    pub(super) fn new(style: Style) -> Page {
        Page {
            text: String::new(),
            style,
            cut: false,
        }
    }

    /// One blank line, except at the top.
    pub(super) fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub(super) fn heading(&mut self, ink: Ink, text: &str) {
        self.gap();
        self.prose("", ink, text);
    }

    pub(super) fn verdict(&mut self, verdict: &Headline) {
        self.heading(
            verdict.tone.into(),
            &format!("{}: {}", verdict.word, verdict.sentence),
        );
    }

    /// Wrapped text after `lead`, with later lines hanging under its start.
    pub(super) fn prose(&mut self, lead: &str, ink: Ink, text: &str) {
        let hang = " ".repeat(columns(lead));
        for (index, line) in wrap(&harmless(text), WIDTH.saturating_sub(hang.len()))
            .iter()
            .enumerate()
        {
            self.push(if index == 0 { lead } else { &hang }, ink, line);
        }
    }

    /// Text after `lead` that is never wrapped.
    pub(super) fn line(&mut self, lead: &str, ink: Ink, text: &str) {
        self.push(lead, ink, &harmless(text));
    }

    /// A command after an indent. Selecting its lines selects nothing else.
    pub(super) fn command(&mut self, indent: &str, ink: Ink, command: &str) {
        for line in shell::lines(&harmless(command), WIDTH.saturating_sub(indent.len())) {
            self.push(indent, ink, &line);
        }
    }

    /// The first `most` names, and a count of the rest.
    pub(super) fn names(&mut self, lead: &str, names: &[impl AsRef<str>], most: usize) {
        self.cut |= names.len() > most;
        self.prose(lead, Ink::Plain, &some_of(names, most, str::to_owned));
    }

    /// The first `most` sentences, each after `lead`.
    pub(super) fn sentences(&mut self, lead: &str, sentences: &[String], most: usize) {
        let (shown, left) = first(sentences, most);
        for sentence in shown {
            self.prose(lead, Ink::Plain, sentence);
        }
        if left > 0 {
            self.left_out(lead, &format!("and {} more", number(left)));
        }
    }

    /// Says what was left out of a list.
    pub(super) fn left_out(&mut self, lead: &str, what: &str) {
        self.note_cut();
        self.prose(lead, Ink::Dim, what);
    }

    pub(super) fn note_cut(&mut self) {
        self.cut = true;
    }

    /// Says where to find what has been left out so far, if anything has.
    pub(super) fn point_to_json(&mut self) {
        if std::mem::take(&mut self.cut) {
            self.heading(Ink::Dim, "Long lists were cut; -o json has everything.");
        }
    }

    pub(super) fn finish(mut self) -> String {
        self.point_to_json();
        self.text
    }

    fn push(&mut self, lead: &str, ink: Ink, harmless: &str) {
        self.text.push_str(lead);
        self.text.push_str(&ink.paint(harmless, self.style));
        self.text.push('\n');
    }
}
