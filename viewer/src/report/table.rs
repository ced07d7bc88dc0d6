//! A table of text, for a terminal or for Markdown.

use super::text;
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

/// Numbers come first and are aligned right. The name comes last, where its length hurts nothing.
pub struct Table {
    headings: Vec<&'static str>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: &[&'static str]) -> Self {
        Self { headings: headings.to_vec(), rows: Vec::new() }
    }

    pub fn push(&mut self, row: Vec<String>) {
        self.rows.push(row);
    }

    pub fn write_plain(&self, out: &mut dyn Write) -> io::Result<()> {
        let headings: Vec<String> =
            self.headings.iter().map(|heading| heading.to_string()).collect();
        let lines = || std::iter::once(&headings).chain(&self.rows);
        let widest = |column: usize| lines().map(|line| line[column].width()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..headings.len() - 1).map(widest).collect();
        for line in lines() {
            for (cell, width) in line.iter().zip(&widths) {
                write!(out, "{}{cell}  ", " ".repeat(width - cell.width()))?;
            }
            writeln!(out, "{}", text::printable(&line[widths.len()]))?;
        }
        Ok(())
    }

    pub fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "| {} |", self.headings.join(" | "))?;
        writeln!(out, "|{}:--|", "--:|".repeat(self.headings.len() - 1))?;
        for row in &self.rows {
            let cells: Vec<String> = row.iter().map(|cell| text::for_markdown(cell)).collect();
            writeln!(out, "| {} |", cells.join(" | "))?;
        }
        Ok(())
    }
}
