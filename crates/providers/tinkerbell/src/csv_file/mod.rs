//! EKS Anywhere's `hardware.csv`, as people save it from spreadsheets.
//!
//! No message repeats a cell: in a row that has slipped, any of them may be the password.

mod cells;
mod objects;
mod table;

use std::collections::HashMap;
use std::net::IpAddr;

use remuda_model::api::Labels;
use serde_json::Value;

use remuda_document::limits;
use remuda_document::locate::Problem;
use remuda_document::problem::{Diagnostic, Problems, Severity, harmless, shortened, too_many};
use remuda_document::secrets::Secrets;
use remuda_document::source::Source;
use table::{CsvRow, Table};

/// What came of reading a hardware file.
pub struct HardwareFile {
    /// A problem's line is its row, and its column counts cells.
    pub problems: Vec<Problem>,
    servers: Vec<CsvServer>,
}

/// One valid row. It has no `Debug`, as it holds a password.
struct CsvServer {
    hostname: String,
    mac: String,
    address: IpAddr,
    netmask: IpAddr,
    gateway: IpAddr,
    nameservers: Vec<String>,
    labels: Labels,
    disk: Option<String>,
    vlan: Option<u16>,
    bmc: Option<Bmc>,
}

struct Bmc {
    address: IpAddr,
    username: String,
    password: String,
}

impl HardwareFile {
    /// Whether a file is meant to be one: by its name, or by a header among its first rows.
    pub fn is_one(name: &str, bytes: &[u8]) -> bool {
        let has_header = || {
            Table::read(&Source::decode(bytes, &mut Problems::default()))
                .is_some_and(|table| table.is_sure())
        };
        name.to_ascii_lowercase().ends_with(".csv") || has_header()
    }

    /// Finds every problem at once.
    pub fn read(bytes: &[u8]) -> HardwareFile {
        let mut undecodable = Problems::default();
        let source = Source::decode(bytes, &mut undecodable);
        let mut file = HardwareFile {
            problems: undecodable.in_file_order(&source, &Secrets::default()),
            servers: Vec::new(),
        };
        match Table::read(&source) {
            _ if !file.problems.is_empty() => {}
            None => {
                let fix = format!(
                    "start with a row that names the columns: {}",
                    table::REQUIRED.join(",")
                );
                file.problems.push(problem(
                    Severity::Error,
                    (1, 1),
                    "",
                    Diagnostic::new("the file has no header", fix),
                ));
            }
            Some(table) => file.take_in(&table),
        }
        file.problems
            .sort_by_key(|problem| (problem.line, problem.column));
        [Severity::Error, Severity::Warning]
            .into_iter()
            .for_each(|severity| file.drop_excess(severity));
        file
    }

    /// How many servers it describes. `None` if it has errors.
    pub fn count(&self) -> Option<usize> {
        self.problems
            .iter()
            .all(|problem| problem.severity != Severity::Error)
            .then_some(self.servers.len())
    }

    /// Each problem on a line, with its fix on the next.
    pub fn render(&self, name: &str) -> String {
        let lines = self.problems.iter().map(|problem| {
            let severity = if problem.severity == Severity::Error {
                "error"
            } else {
                "warning"
            };
            let fill = |text: &str, lead| remuda_model::wrap::fill(text, lead, lead);
            let message = fill(
                &format!("{}: {}", harmless(name), problem.message),
                severity.len() + 2,
            );
            format!("{severity}: {message}\n  help: {}\n", fill(&problem.fix, 8))
        });
        lines.collect()
    }

    /// Each server's Secret, BMC Machine and Hardware. Only the Secrets hold passwords.
    pub fn objects(&self, namespace: &str) -> Vec<Value> {
        self.servers
            .iter()
            .flat_map(|server| server.objects(namespace))
            .collect()
    }

    fn drop_excess(&mut self, severity: Severity) {
        let mut count = 0;
        self.problems.retain_mut(|other| {
            if other.severity != severity {
                return true;
            }
            count += 1;
            if count == limits::PROBLEMS + 1 {
                *other = problem(severity, (other.line, other.column), "", too_many(severity));
            }
            count <= limits::PROBLEMS + 1
        });
    }

    fn take_in(&mut self, table: &Table) {
        self.problems.extend(
            table
                .refusal()
                .map_or_else(|| table.problems(), |problem| vec![problem]),
        );
        if self.count().is_none() {
            return;
        }
        let mut first_rows = HashMap::new();
        for row in &table.rows {
            let mut reader = RowReader {
                table,
                row,
                problems: &mut self.problems,
                first_rows: &mut first_rows,
            };
            self.servers.extend(reader.server());
        }
    }
}

fn problem(
    severity: Severity,
    (line, column): (usize, usize),
    name: &str,
    diagnostic: Diagnostic,
) -> Problem {
    let name = &shortened(name, 100);
    let named = if name.is_empty() {
        String::new()
    } else {
        format!(" (`{name}`)")
    };
    let message = harmless(&format!(
        "row {line}, column {column}{named}: {}",
        diagnostic.message
    ));
    let fix = harmless(&diagnostic.fix);
    Problem {
        severity,
        path: harmless(name),
        line,
        column,
        message,
        fix,
        width: 0,
        hides_line: true,
    }
}

struct RowReader<'a> {
    table: &'a Table,
    row: &'a CsvRow,
    problems: &'a mut Vec<Problem>,
    /// Where each value that must be unique was first seen.
    first_rows: &'a mut HashMap<(&'static str, String), usize>,
}

impl RowReader<'_> {
    fn report(&mut self, severity: Severity, column: &str, diagnostic: Diagnostic) {
        let at = (
            self.row.number,
            self.table.position(column).map_or(1, |index| index + 1),
        );
        self.problems
            .push(problem(severity, at, column, diagnostic));
    }

    fn cell(&self, column: &str) -> &str {
        self.table
            .position(column)
            .and_then(|at| self.row.cells.get(at))
            .map_or("", |cell| cell.trim())
    }

    fn parse<T>(&mut self, column: &str, parse: fn(&str) -> Result<T, Diagnostic>) -> Option<T> {
        parse(self.cell(column))
            .map_err(|diagnostic| self.report(Severity::Error, column, diagnostic))
            .ok()
    }

    fn needed<T>(&mut self, column: &str, parse: fn(&str) -> Result<T, Diagnostic>) -> Option<T> {
        if self.cell(column).is_empty() {
            let fix = if column.starts_with("bmc_") {
                "fill in all three BMC columns, or none"
            } else {
                "fill it in"
            };
            self.report(Severity::Error, column, Diagnostic::new("it is empty", fix));
            return None;
        }
        self.parse(column, parse)
    }

    fn unique<T: ToString>(
        &mut self,
        column: &'static str,
        parse: fn(&str) -> Result<T, Diagnostic>,
    ) -> Option<T> {
        let value = self.needed(column, parse)?;
        let first = *self
            .first_rows
            .entry((column, value.to_string()))
            .or_insert(self.row.number);
        if first != self.row.number {
            self.report(
                Severity::Error,
                column,
                Diagnostic::new(
                    format!("duplicate of row {first}"),
                    "give each server its own",
                ),
            );
        }
        Some(value)
    }

    fn server(&mut self) -> Option<CsvServer> {
        let mut extra = self.row.cells.iter().enumerate().skip(self.table.width());
        if let Some((at, _)) = extra.find(|(_, text)| !text.trim().is_empty()) {
            let diagnostic = Diagnostic::new(
                "the row has more cells than the header",
                "put a cell that holds a separator in double quotes",
            );
            self.problems.push(problem(
                Severity::Error,
                (self.row.number, at + 1),
                "",
                diagnostic,
            ));
            return None;
        }
        let hostname = self.unique("hostname", cells::hostname);
        let mac = self.unique("mac", cells::mac);
        let address = self.unique("ip_address", cells::address);
        let netmask = self.needed("netmask", cells::netmask);
        let gateway = self.needed("gateway", cells::address);
        let nameservers = self.needed("nameservers", cells::nameservers);
        let labels = self.parse("labels", cells::labels);
        let disk = if self.table.is_early() {
            Some(None)
        } else {
            self.needed("disk", cells::disk).map(Some)
        };
        let vlan = self.parse("vlan_id", cells::vlan);
        let bmc = self.bmc();
        let address = address?;
        let netmask = netmask?;
        let gateway = gateway?;
        if !cells::share_a_subnet(address, gateway, netmask) {
            let diagnostic = Diagnostic::new(
                "the gateway is outside the server's subnet",
                "check `ip_address`, `netmask` and `gateway`",
            );
            self.report(Severity::Warning, "gateway", diagnostic);
        }
        if labels.as_ref().is_some_and(Labels::is_empty) && !self.table.is_early() {
            self.report(
                Severity::Warning,
                "labels",
                Diagnostic::new(
                    "with no labels, no pool selects it",
                    "add one, as in `type=worker`",
                ),
            );
        }
        let hostname = hostname?;
        let mac = mac?;
        let nameservers = nameservers?;
        let labels = labels?;
        let disk = disk?;
        let vlan = vlan?;
        Some(CsvServer {
            hostname,
            mac,
            address,
            netmask,
            gateway,
            nameservers,
            labels,
            disk,
            vlan,
            bmc,
        })
    }

    fn bmc(&mut self) -> Option<Bmc> {
        table::OF_A_BMC
            .iter()
            .find(|column| !self.cell(column).is_empty())?;
        let address = self.unique("bmc_ip", cells::address);
        let [username, password] = ["bmc_username", "bmc_password"]
            .map(|name| self.needed(name, |text| Ok(text.to_owned())));
        let padded = Vec::from_iter(
            self.row
                .cells
                .iter()
                .enumerate()
                .filter(|(_, text)| text.trim() != *text)
                .map(|(at, _)| at),
        );
        if password.is_some() && padded == Vec::from_iter(self.table.position("bmc_password")) {
            let diagnostic = Diagnostic::new(
                "the space around the password is dropped",
                "if it is part of it, edit the Secret",
            );
            self.report(Severity::Warning, "bmc_password", diagnostic);
        }
        Some(Bmc {
            address: address?,
            username: username?,
            password: password?,
        })
    }
}
