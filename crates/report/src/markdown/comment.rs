//! A comment that cannot outgrow GitHub's limit. It takes whole blocks only, so no fence or tag is left open.

use crate::words::count;

/// GitHub takes 65,536 characters. This counts bytes, and leaves room for a caller's own lines.
const LIMIT: usize = 60_000;
/// Kept back from every list, for the headings and closing lines that follow.
const RESERVE: usize = 4_000;

/// How the items of a list are set out.
#[derive(Clone, Copy)]
pub(super) enum ListLayout<'a> {
    Blocks,
    Bullets,
    Table(&'a [&'a str]),
}

#[derive(Default)]
pub(super) struct Comment {
    text: String,
    cut: bool,
}

impl Comment {
    /// A block whose length has a small bound.
    pub(super) fn block(&mut self, block: &str) {
        self.text.push_str(block);
        self.text.push_str("\n\n");
    }

    /// A folded part. `summary` must not hold outside text.
    pub(super) fn details(&mut self, summary: &str, write: impl FnOnce(&mut Comment)) {
        self.block(&format!("<details><summary>{summary}</summary>"));
        write(self);
        self.block("</details>");
    }

    /// As many items as fit in `share` bytes, then a count of the `noun`s left out.
    pub(super) fn list(
        &mut self,
        layout: ListLayout,
        share: usize,
        noun: &str,
        mut items: impl Iterator<Item = String>,
    ) {
        let (mut body, lead, end) = match layout {
            ListLayout::Blocks => (String::new(), "", "\n\n"),
            ListLayout::Bullets => (String::new(), "- ", "\n"),
            ListLayout::Table(head) => (
                format!("{}\n|{}\n", row(head), "---|".repeat(head.len())),
                "",
                "\n",
            ),
        };
        let empty = body.len();
        let room = share.min((LIMIT - RESERVE).saturating_sub(self.text.len()));
        let mut left = 0;
        for item in items.by_ref() {
            if body.len() + lead.len() + item.len() + end.len() > room {
                left = 1;
                break;
            }
            body.extend([lead, &item, end]);
        }
        left += items.count();
        if body.len() > empty {
            self.block(body.trim_end());
        }
        if left > 0 {
            self.cut = true;
            self.block(&format!("_and {}_", count(left, &format!("more {noun}"))));
        }
    }

    /// Records that a list inside an item was cut.
    pub(super) fn note_cut(&mut self, cut: bool) {
        self.cut |= cut;
    }

    pub(super) fn finish(mut self) -> String {
        if self.cut {
            self.block("_Long lists were cut; `-o json` has everything._");
        }
        self.text.pop();
        self.text
    }
}

/// A table row of cells that are already escaped.
pub(super) fn row(cells: &[impl AsRef<str>]) -> String {
    format!(
        "| {} |",
        cells
            .iter()
            .map(AsRef::as_ref)
            .collect::<Vec<_>>()
            .join(" | ")
    )
}
