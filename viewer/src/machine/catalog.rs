//! `metrics list` and `metrics plan`, which need CUPTI's files and no GPU.

use crate::message::say;
use crate::report::{Column, Format, Table};
use anyhow::{Context, bail, ensure};
use nvtx_devices::{Catalog, Gpu, Host, MetricsError, Plan, cpu, locate};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::json;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const PROBE_COMMAND: &str = "probe-cupti";

/// Runs in a child, since some versions of CUPTI crash without a driver.
pub fn probe(cupti: &Path) -> anyhow::Result<()> {
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    let host = Host::open(cupti, true)?;
    host.catalog(host.chips()?.first().context("it knows no chip")?, None)?;
    Ok(())
}

/// Opens the metric catalogs through CUPTI if a probe shows that it does not crash here, and else
/// through the library under it.
pub(super) fn open_host(given: Option<&Path>) -> Result<(PathBuf, Host), MetricsError> {
    let major = nvtx_devices::driver().ok().and_then(|driver| driver.major_version());
    let path = locate::cupti(given, major)?;
    let probed = std::env::current_exe().and_then(|viewer| {
        let mut child = Command::new(viewer);
        child
            .arg(PROBE_COMMAND)
            .arg(&path)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
    });
    Host::open(&path, probed.is_ok_and(|status| status.success())).map(|host| (path, host))
}

/// The options of `metrics list` and `metrics plan`.
pub struct CatalogQuery {
    pub chip: Option<String>,
    /// The names of metrics and presets, in lower case.
    pub metrics: Vec<String>,
    pub cupti: Option<PathBuf>,
    pub format: Format,
}

type Opened = (Host, Option<Box<dyn Catalog>>);

impl CatalogQuery {
    /// Without a chip it takes this machine's GPU, if there is one.
    fn open(&self) -> Result<Opened, MetricsError> {
        let cupti = self.cupti.as_deref();
        if self.chip.is_none()
            && let Ok((gpu, context)) = Gpu::of_device(cupti, None)
        {
            return Ok((gpu.host.clone(), gpu.catalog(context).ok()));
        }
        let (_, host) = open_host(cupti)?;
        let catalog = self.chip.as_ref().map(|chip| host.catalog(chip, None)).transpose()?;
        Ok((host, catalog))
    }

    pub fn list(&self, out: &mut dyn Write) -> anyhow::Result<()> {
        let (chips, catalog) = match self.open() {
            Ok((host, catalog)) => (host.chips()?, catalog),
            Err(error) if self.chip.is_some() || self.cupti.is_some() => bail!(error),
            Err(error) => {
                say(format!("GPU metrics are not listed: {error}"));
                (Vec::new(), None)
            }
        };
        let of_cpu = cpu::COUNTERS.iter().map(|counter| {
            let absence = if counter.source().is_ok() { "" } else { " (not on this machine)" };
            [
                counter.name.into(),
                "cpu".into(),
                counter.unit.into(),
                format!("{}{absence}", counter.description),
            ]
        });
        let of_gpu =
            catalog.as_ref().map(|catalog| catalog.list()).transpose()?.into_iter().flatten();
        let of_gpu =
            of_gpu.map(|(name, kind, found)| [name, kind.name().into(), found.unit, found.text]);
        let is_wanted = |[name, ..]: &[String; 4]| {
            self.metrics.is_empty()
                || self.metrics.iter().any(|part| {
                    name.contains(part.split('.').next().unwrap_or(part).trim_matches('*'))
                })
        };
        let (of_cpu, of_gpu): (Vec<_>, Vec<_>) =
            (of_cpu.filter(is_wanted).collect(), of_gpu.filter(is_wanted).collect());
        if of_cpu.is_empty() && of_gpu.is_empty() {
            self.planned(catalog.as_deref())?;
        }
        if catalog.is_none() && !chips.is_empty() && self.format != Format::Json {
            say(format!(
                "there is no GPU to ask; for a chip's metrics give --chip, one of {}",
                chips.join(" ")
            ));
        }
        if self.format != Format::Json {
            let table = text_table(
                of_cpu.into_iter().chain(of_gpu),
                ["metric", "kind", "unit", "description"],
            );
            return Ok(table.write_as(out, self.format)?);
        }
        let objects = |rows: Vec<[String; 4]>| {
            let object = |[name, kind, unit, text]: [String; 4]| {
                json!({
                    "name": name,
                    "kind": kind,
                    "unit": unit,
                    "description": text,
                })
            };
            rows.into_iter().map(object).collect::<Vec<_>>()
        };
        let document = json!({
            "chip": catalog.as_ref().map(|catalog| catalog.chip()),
            "chips": chips,
            "presets": nvtx_devices::preset_names().collect::<Vec<_>>(),
            "cpu": objects(of_cpu),
            "metrics": objects(of_gpu),
        });
        Ok(writeln!(out, "{document}")?)
    }

    /// The passes, and each metric's name, unit and description. An unknown name is an error.
    fn planned(&self, catalog: Option<&dyn Catalog>) -> anyhow::Result<(usize, Vec<[String; 3]>)> {
        let (of_cpu, of_gpu): (Vec<_>, Vec<_>) =
            self.metrics.iter().cloned().partition(|name| name.starts_with(cpu::PREFIX));
        let mut rows = Vec::new();
        for name in of_cpu {
            let counter = cpu::counter(&name)?;
            rows.push([name, counter.unit.into(), counter.description.into()]);
        }
        if of_gpu.is_empty() {
            return Ok((1, rows));
        }
        let catalog =
            catalog.context("there is no GPU to ask; give --chip, such as --chip GH100")?;
        let plan = Plan::new(catalog, &of_gpu)?;
        ensure!(
            plan.unknown.is_empty(),
            plan.unknown.iter().map(MetricsError::to_string).collect::<Vec<_>>().join(" ")
        );
        rows.extend(plan.metrics.iter().map(|metric| {
            let text = catalog.describe(&metric.name).map(|found| found.text);
            [metric.name.clone(), metric.unit.clone(), text.unwrap_or_default()]
        }));
        Ok((plan.passes, rows))
    }

    pub fn plan(&self, out: &mut dyn Write) -> anyhow::Result<()> {
        let needs_chip =
            self.chip.is_some() || !self.metrics.iter().all(|name| name.starts_with(cpu::PREFIX));
        let catalog = if needs_chip || self.metrics.is_empty() { self.open()?.1 } else { None };
        if self.metrics.is_empty() {
            return self.plan_presets(
                out,
                catalog
                    .as_deref()
                    .context("there is no GPU to ask; give --chip, such as --chip GH100")?,
            );
        }
        let ((passes, rows), chip) =
            (self.planned(catalog.as_deref())?, catalog.as_ref().map(|catalog| catalog.chip()));
        if self.format == Format::Json {
            let metrics = rows.iter().map(
                |[name, unit, text]| json!({ "name": name, "unit": unit, "description": text }),
            );
            return Ok(writeln!(
                out,
                "{}",
                json!({ "chip": chip, "passes": passes, "metrics": metrics.collect::<Vec<_>>() })
            )?);
        }
        let table = text_table(rows, ["metric", "unit", "description"]);
        table.write_as(out, self.format)?;
        let place = chip.map_or(String::new(), |chip| format!(" on {chip}"));
        let conclusion = match passes {
            1 => format!("1 pass{place}: each instance of a range gets its own values."),
            _ => format!(
                "{passes} passes{place}: one set of values takes {passes} instances of a range, or --metric-replay kernel."
            ),
        };
        match self.format {
            Format::Csv => say(conclusion),
            _ => writeln!(out, "\n{conclusion}")?,
        }
        Ok(())
    }

    fn plan_presets(&self, out: &mut dyn Write, catalog: &dyn Catalog) -> anyhow::Result<()> {
        let (mut rows, mut presets) = (Vec::new(), serde_json::Map::new());
        for preset in nvtx_devices::preset_names() {
            let plan = Plan::new(catalog, &[preset.into()])?;
            let names: Vec<_> = plan
                .metrics
                .iter()
                .map(|metric| metric.name.as_str())
                .filter(|name| *name != preset)
                .collect();
            rows.push((plan.passes as u64, preset, names.join(", ")));
            presets.insert(preset.into(), json!({ "passes": plan.passes, "metrics": names }));
        }
        type Preset<'a> = Column<'a, (u64, &'a str, String)>;
        let table = Table::new(
            rows,
            &[
                Preset::count("passes", |(passes, ..)| Some(*passes)),
                Preset::text("preset", |(_, name, _)| name.to_string()),
                Preset::text("metrics", |(.., metrics)| metrics.clone()),
            ],
        );
        Ok(match self.format {
            Format::Json => writeln!(
                out,
                "{}",
                json!({ "chip": catalog.chip(), "passes": null, "presets": presets })
            ),
            format => table.write_as(out, format),
        }?)
    }
}

fn text_table<const N: usize>(
    rows: impl IntoIterator<Item = [String; N]>,
    headings: [&'static str; N],
) -> Table {
    let column =
        |index: usize| Column::text(headings[index], move |row: &[String; N]| row[index].clone());
    Table::new(rows, &(0..N).map(column).collect::<Vec<_>>())
}
