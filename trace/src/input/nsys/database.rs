//! Queries on an SQLite export of Nsight Systems.

use crate::input::error::Cause;
use rusqlite::{Connection, OpenFlags, Row};
use std::path::Path;

pub const TABLES: [&str; 5] = [
    "NVTX_EVENTS",
    "CUPTI_ACTIVITY_KIND_KERNEL",
    "CUPTI_ACTIVITY_KIND_MEMCPY",
    "CUPTI_ACTIVITY_KIND_MEMSET",
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE",
];

pub const CALLS: &str = "CUPTI_ACTIVITY_KIND_RUNTIME";

pub const SYNCHRONIZATION: &str = "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION";

pub const CUDA_EVENTS: &str = "CUPTI_ACTIVITY_KIND_CUDA_EVENT";

pub struct Database {
    connection: Connection,
    /// What `nsys export` added to every time, with `--ts-normalize` or `--ts-shift`.
    shift_ns: i64,
    /// How long before the session's start the first event began. Calls in flight then do.
    pub lead_ns: i64,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self, Cause> {
        let connection = Connection::open_with_flags(
            Path::new(".").join(path),
            // Only this thread uses it, and a lock for each value read would cost a good part of the time.
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )?;
        connection
            .execute_batch("PRAGMA trusted_schema = OFF; SELECT count(*) FROM sqlite_schema")?;
        let mut database = Self { connection, shift_ns: 0, lead_ns: 0 };
        if !TABLES.iter().chain(&["ANALYSIS_DETAILS"]).any(|table| database.has(table)) {
            return Err(Cause::Other(
                "an SQLite database without Nsight Systems' tables of NVTX events or GPU work",
            ));
        }
        let condition = "name = 'EXPORT_CONFIG_TIME_SHIFT'";
        database.shift_ns =
            database.one("META_DATA_EXPORT", "cast(value AS INTEGER)", condition).unwrap_or(0);
        // Names of threads and domains have no end, and may be given long before.
        let first = |table: &str| {
            database.one::<i64>(
                table,
                &format!("min({})", database.time("start")),
                "end IS NOT NULL",
            )
        };
        let earliest = TABLES.into_iter().chain([CALLS]).filter_map(first).min();
        Ok(Self { lead_ns: earliest.map_or(0, |ns| ns.saturating_neg().max(0)), ..database })
    }

    /// Only tables count, since a view in a hostile file could run for ever.
    pub fn has(&self, table: &str) -> bool {
        self.connection
            .query_row(
                "SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = ?",
                [table],
                |_| Ok(()),
            )
            .is_ok()
    }

    /// Without virtual tables, for the same reason.
    pub fn tables(&self) -> Result<Vec<String>, Cause> {
        let query =
            "SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0 ORDER BY name";
        let mut statement = self.connection.prepare(query)?;
        Ok(statement.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn row_count(&self, table: &str) -> Result<u64, Cause> {
        let query = format!("SELECT count(*) FROM \"{}\"", table.replace('"', "\"\""));
        Ok(self.connection.query_row(&query, [], |row| row.get::<_, i64>(0))? as u64)
    }

    /// Runs `query`, unless `table` is absent: nsys leaves out tables that would be empty.
    pub fn each(
        &self,
        table: &str,
        query: &str,
        mut each: impl FnMut(&Row) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        if self.has(table) {
            let mut statement = self.connection.prepare(query)?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                each(row)?;
            }
        }
        Ok(())
    }

    pub fn one<T: rusqlite::types::FromSql>(
        &self,
        table: &str,
        column: &str,
        condition: &str,
    ) -> Option<T> {
        self.has(table).then(|| {
            self.connection
                .query_row(&format!("SELECT {column} FROM {table} WHERE {condition}"), [], |row| {
                    row.get(0)
                })
                .ok()
        })?
    }

    pub fn command(&self, pid: u32) -> Option<String> {
        self.one("PROCESSES", "name", &format!("pid = {pid}"))
    }

    /// A process's command without its folder.
    pub fn program(&self, pid: u32) -> String {
        let command = self.command(pid);
        command.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or("process").into()
    }

    /// Whether `export` wrote it, and not nsys.
    pub fn is_ours(&self) -> bool {
        let product =
            self.one::<String>("META_DATA_EXPORT", "value", "name = 'EXPORT_PRODUCT_NAME'");
        product.as_deref() == Some("nvtx-viewer")
    }

    /// SQL for these columns of `table`, with null for any that this version of nsys lacks.
    pub fn columns(&self, table: &str, names: &str) -> String {
        let query = "SELECT 1 FROM pragma_table_info(?) WHERE name = ?";
        let exists =
            |name: &str| self.connection.query_row(query, [table, name], |_| Ok(())).is_ok();
        let columns = names.split(", ").map(|name| if exists(name) { name } else { "NULL" });
        columns.collect::<Vec<_>>().join(", ")
    }

    /// SQL for the time in `column`, counted from the session's start or any earlier event.
    pub fn time(&self, column: &str) -> String {
        format!("({column} - ({}))", self.shift_ns.saturating_sub(self.lead_ns))
    }

    /// SQL for the text that has the id in `column`.
    pub fn string(&self, column: &str) -> String {
        if self.has("StringIds") {
            format!("(SELECT value FROM StringIds WHERE id = {column})")
        } else {
            "NULL".into()
        }
    }
}

pub fn bytes<'a>(row: &'a Row, column: usize) -> Result<&'a [u8], Cause> {
    Ok(row.get_ref(column)?.as_bytes().unwrap_or_default())
}

pub fn text(row: &Row, column: usize) -> Result<String, Cause> {
    Ok(String::from_utf8_lossy(bytes(row, column)?).into())
}

/// Zero for null and for a negative number.
pub fn number(row: &Row, column: usize) -> Result<u64, Cause> {
    Ok(row.get::<_, Option<i64>>(column)?.unwrap_or(0).max(0) as u64)
}

pub fn optional<T: TryFrom<i64>>(row: &Row, column: usize) -> Result<Option<T>, Cause> {
    Ok(row.get::<_, Option<i64>>(column)?.and_then(|number| number.try_into().ok()))
}

/// The pid and the tid in one of nsys's global ids.
pub fn ids(global: u64) -> (u32, u32) {
    ((global >> 24 & 0xff_ffff) as u32, (global & 0xff_ffff) as u32)
}
