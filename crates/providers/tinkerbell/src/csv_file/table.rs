//! Finds the separator and the header, and splits the rows below into cells.

use remuda_objects::spelling::is_typo;

use super::problem;
use remuda_document::limits;
use remuda_document::locate::Problem;
use remuda_document::problem::{Diagnostic, Severity};
use remuda_document::source::Source;
use remuda_objects::spelling::suggest;

pub(super) const REQUIRED: [&str; 8] = [
    "hostname",
    "mac",
    "ip_address",
    "netmask",
    "gateway",
    "nameservers",
    "labels",
    "disk",
];
pub(crate) const OF_A_BMC: [&str; 3] = ["bmc_ip", "bmc_username", "bmc_password"];
const LATER: [&str; 2] = ["labels", "disk"];
/// How far down the header may be, below titles and notes.
const FIRST_ROWS: usize = 10;

/// A row that is not blank.
pub(super) struct CsvRow {
    /// Its first line in the file.
    pub number: usize,
    /// Up to one past the limit.
    pub cells: Vec<String>,
}

/// A header, and the rows below it.
pub(super) struct Table {
    header: CsvRow,
    /// The known name of each of the header's cells.
    columns: Vec<Option<&'static str>>,
    /// Up to one past the limit.
    pub rows: Vec<CsvRow>,
    /// Whether the last row has no line end.
    ends_in_mid_line: bool,
}

fn known() -> impl Iterator<Item = &'static str> + Clone {
    REQUIRED.into_iter().chain(OF_A_BMC).chain(["vlan_id"])
}

/// Case, spaces and dashes do not count.
fn column_named(cell: &str) -> Option<&'static str> {
    let plain = cell
        .to_ascii_lowercase()
        .replace([' ', '\t', '\u{a0}', '_', '-'], "");
    known().find(|column| column.replace('_', "") == plain)
}

fn rows(source: &Source, separator: u8) -> impl Iterator<Item = CsvRow> {
    let text = source.text();
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let rows = reader
        .into_records()
        .map_while(Result::ok)
        .map(move |record| {
            // A record's position is that of any empty lines before it.
            let rest = text
                .get(
                    record
                        .position()
                        .map_or(0, |position| position.byte() as usize)..,
                )
                .unwrap_or_default();
            let start = text.len() - rest.trim_start_matches('\n').len();
            CsvRow {
                number: source.position(start).0,
                cells: record
                    .iter()
                    .take(limits::COLUMNS + 1)
                    .map(str::to_owned)
                    .collect(),
            }
        });
    rows.filter(|row| row.cells.iter().any(|cell| !cell.trim().is_empty()))
}

impl Table {
    /// The header is the row that names the most columns, and at least two.
    pub(super) fn read(source: &Source) -> Option<Table> {
        let starts = |separator: u8| {
            let named = |row: CsvRow| {
                row.cells
                    .iter()
                    .filter_map(|cell| column_named(cell))
                    .count()
            };
            rows(source, separator)
                .take(FIRST_ROWS)
                .map(named)
                .enumerate()
                .map(move |(at, named)| (named, at, separator))
        };
        let candidates = [b',', b';', b'\t']
            .into_iter()
            .flat_map(starts)
            .filter(|(named, ..)| *named >= 2);
        let (_, at, separator) = candidates.min_by_key(|(named, ..)| std::cmp::Reverse(*named))?;
        let mut rows = rows(source, separator).skip(at);
        let header = rows.next()?;
        let columns = header.cells.iter().map(|cell| column_named(cell)).collect();
        let rows = rows.take(limits::SERVERS + 1).collect();
        Some(Table {
            columns,
            header,
            rows,
            ends_in_mid_line: !source.text().ends_with('\n'),
        })
    }

    /// Whether no other kind of file would have such a row.
    pub(super) fn is_sure(&self) -> bool {
        self.columns.iter().flatten().count() >= 4
    }

    /// Whether it has the columns of EKS Anywhere's first releases, which knew neither labels nor disks.
    pub(super) fn is_early(&self) -> bool {
        LATER.iter().all(|column| self.position(column).is_none())
    }

    /// Where a column is, from 0.
    pub(super) fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|known| *known == Some(column))
    }

    /// How many cells the header has, up to its last that is not empty.
    pub(super) fn width(&self) -> usize {
        self.header
            .cells
            .iter()
            .rposition(|cell| !cell.trim().is_empty())
            .map_or(0, |at| at + 1)
    }

    /// Why the rows cannot be read at all: there is too much of them, or too little.
    pub(super) fn refusal(&self) -> Option<Problem> {
        let error = |at, message: String, fix| {
            Some(problem(
                Severity::Error,
                at,
                "",
                Diagnostic::new(message, fix),
            ))
        };
        if let Some(row) = self.rows.get(limits::SERVERS) {
            return error(
                (row.number, 1),
                format!("there are more than {} servers", limits::SERVERS),
                "split the file",
            );
        }
        if let Some(row) = std::iter::once(&self.header)
            .chain(&self.rows)
            .find(|row| row.cells.len() > limits::COLUMNS)
        {
            let message = format!("the row has more than {} cells", limits::COLUMNS);
            return error(
                (row.number, row.cells.len()),
                message,
                "delete the columns that are not used",
            );
        }
        let is_short = |row: &&CsvRow| row.cells.len() < self.width();
        let last = self
            .rows
            .last()
            .filter(is_short)
            .filter(|_| self.ends_in_mid_line)?;
        let message = "the file ends in the middle of this row".to_owned();
        error(
            (last.number, last.cells.len()),
            message,
            "if it was cut short, restore the rest; or else end the line",
        )
    }

    /// What is wrong with the header.
    pub(super) fn problems(&self) -> Vec<Problem> {
        let row = self.header.number;
        let mut found = Vec::new();
        let mut misspelt = Vec::new();
        for (at, (cell, column)) in self
            .header
            .cells
            .iter()
            .map(|cell| cell.trim())
            .zip(&self.columns)
            .enumerate()
        {
            match column {
                Some(name) if self.position(name) != Some(at) => {
                    found.push(problem(
                        Severity::Error,
                        (row, at + 1),
                        name,
                        Diagnostic::new("duplicate column", "remove one"),
                    ));
                }
                None if let Some(meant) = known()
                    .find(|known| is_typo(cell, known) && self.position(known).is_none()) =>
                {
                    let diagnostic = Diagnostic::new(
                        format!("unknown column; did you mean `{meant}`?"),
                        "rename it",
                    );
                    found.push(problem(Severity::Error, (row, at + 1), cell, diagnostic));
                    misspelt.push(meant);
                }
                None if !cell.is_empty() => {
                    let fix = suggest(
                        cell,
                        known(),
                        "nothing to do, unless it is misspelt".to_owned(),
                    );
                    found.push(problem(
                        Severity::Warning,
                        (row, at + 1),
                        cell,
                        Diagnostic::new("unknown column, which is ignored", fix),
                    ));
                }
                _ => {}
            }
        }
        let has_bmc = OF_A_BMC
            .iter()
            .any(|column| self.position(column).is_some());
        let needed = REQUIRED
            .into_iter()
            .chain(OF_A_BMC.into_iter().filter(|_| has_bmc));
        let needed = needed.filter(|column| {
            !(self.is_early() && LATER.contains(column) || misspelt.contains(column))
        });
        if self.is_early() {
            let message = "with no `labels` and no `disk`, no pool can take these servers";
            let diagnostic = Diagnostic::new(
                message,
                "add both columns, as in `type=worker` and `/dev/sda`",
            );
            found.push(problem(
                Severity::Warning,
                (row, self.width() + 1),
                "",
                diagnostic,
            ));
        }
        for (count, name) in needed
            .filter(|column| self.position(column).is_none())
            .enumerate()
        {
            let diagnostic = Diagnostic::new(
                "the header lacks this column",
                "add it, with a value in each row",
            );
            found.push(problem(
                Severity::Error,
                (row, self.width() + count + 1),
                name,
                diagnostic,
            ));
        }
        if self.rows.is_empty() {
            let diagnostic =
                Diagnostic::new("no server follows the header", "add a row for each server");
            found.push(problem(Severity::Error, (row + 1, 1), "", diagnostic));
        }
        found
    }
}
