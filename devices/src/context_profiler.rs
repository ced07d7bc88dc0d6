//! Measures on one CUDA context, a range at a time. That context must be current in every call.
//!
//! A CUPTI session lasts for one series of passes, so between series we hold no hardware. Only a
//! session of one pass may be kept for the next range, since opening one takes tens of milliseconds.

use crate::kernel_totals::KernelTotals;
use crate::nvidia::{Context, Mode, Session};
use crate::request::{Method, MetricValues, Replay, Request};
use crate::scheduler::{PassScheduler, Turn};
use crate::{Catalog, Host, MetricsError, Plan};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// How many kernels a session of kernel replay has room for. After as many launches its results are
/// collected, and a new session begins.
const KERNELS_AT_ONCE: usize = 128;

/// The id of the next series.
static SERIES: AtomicU64 = AtomicU64::new(0);

struct Series {
    id: u64,
    session: Session,
    passes_done: usize,
    launches: usize,
    /// The names of the kernels that the session has seen. A graph has none.
    names: Vec<Arc<str>>,
    totals: KernelTotals,
}

pub struct ContextProfiler {
    pub context: Context,
    host: Host,
    catalog: Box<dyn Catalog>,
    names: Vec<String>,
    replay: Replay,
    plan: Plan,
    mode: Mode,
    scheduler: PassScheduler,
    series: Option<Series>,
    spare: Option<Session>,
}

impl ContextProfiler {
    pub fn new(host: &Host, context: Context, request: &Request) -> Result<Self, MetricsError> {
        let (chip, availability) = host.libraries.identify(context)?;
        let catalog = host.catalog(&chip, Some(availability))?;
        let (mut plan, mut mode) = (Plan::new(&*catalog, &request.names)?, Mode::WholeRange);
        if plan.passes > 1 && request.replay == Replay::Kernels
            || request.replay == Replay::KernelsAlways
        {
            (plan, mode) = (plan.with_kernel_time(&*catalog)?, Mode::EachKernel(KERNELS_AT_ONCE));
        }
        let _ = request.planned.set(plan.metrics.clone());

        Ok(Self {
            context,
            host: host.clone(),
            catalog,
            names: request.names.clone(),
            replay: request.replay,
            plan,
            mode,
            scheduler: PassScheduler::default(),
            series: None,
            spare: None,
        })
    }

    pub fn is_for(&self, context: Context, request: &Request) -> bool {
        self.context == context && self.names == request.names && self.replay == request.replay
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn replays_kernels(&self) -> bool {
        self.mode != Mode::WholeRange
    }

    /// Asks for the counters on behalf of `range`. It fails with `Waiting` while another range's
    /// series has them.
    pub fn claim(&mut self, range: u64) -> Result<(), MetricsError> {
        if self.plan.passes > 1 && !self.replays_kernels() {
            match self.scheduler.ask(range) {
                Turn::Denied => return Err(MetricsError::Waiting),
                Turn::Gained => self.abandon(),
                Turn::Kept => {}
            }
        }
        Ok(())
    }

    pub fn begin(&mut self) -> Result<(), MetricsError> {
        let mut series = match self.series.take() {
            Some(series) => series,
            None => Series {
                id: SERIES.fetch_add(1, Ordering::Relaxed),
                session: self.spare.take().map_or_else(|| self.open_session(), Ok)?,
                passes_done: 0,
                launches: 0,
                names: Vec::new(),
                totals: KernelTotals::new(&self.plan),
            },
        };
        series.session.begin_pass()?;
        self.series = Some(series);
        Ok(())
    }

    fn open_session(&self) -> Result<Session, MetricsError> {
        let config = self.plan.config.as_ref().ok_or_else(|| self.plan.unknown[0].clone())?;
        Session::open(
            self.host.libraries.clone(),
            self.context,
            config,
            &self.plan.names,
            self.mode,
        )
    }

    /// Makes room in the session for the next launch. A graph may hold any number of kernels, so it
    /// gets a whole session.
    pub fn before_launch(&mut self, kernel: Option<&[u8]>) -> Result<(), MetricsError> {
        let Some(mut series) = self.series.take() else { return Ok(()) };
        let needed = if kernel.is_none() { KERNELS_AT_ONCE } else { 1 };
        if series.launches + needed > KERNELS_AT_ONCE {
            series.session.end_pass()?;
            self.add_kernels(&mut series)?;
            drop(series.session);
            (series.session, series.launches) = (self.open_session()?, 0);
            series.session.begin_pass()?;
        }
        series.launches += needed;
        series.names.extend(kernel.map(|name| series.totals.name(name)));
        self.series = Some(series);
        Ok(())
    }

    /// CUPTI only numbers the kernels, so they get the names of the launches in their order, and
    /// none if the two do not match.
    fn add_kernels(&self, series: &mut Series) -> Result<(), MetricsError> {
        let (rows, names) = (self.collect(&mut series.session)?, std::mem::take(&mut series.names));
        for (index, row) in rows.iter().enumerate() {
            series.totals.add(
                &self.plan,
                names.get(index).filter(|_| names.len() == rows.len()),
                row,
            );
        }
        Ok(())
    }

    /// Ends a pass. `waited` is how long the device still worked after the range's end.
    pub fn end(
        &mut self,
        waited: Duration,
        may_keep_session: bool,
    ) -> Result<MetricValues, MetricsError> {
        let mut series = self.series.take().ok_or(MetricsError::ContextGone)?;
        let is_last = series.session.end_pass()?;
        series.passes_done += 1;
        let (id, pass) = (series.id, series.passes_done);
        let mut kernels = Vec::new();
        let (method, collected) = if self.replays_kernels() {
            self.add_kernels(&mut series)?;
            let values = series.totals.values(&self.plan);
            kernels = series.totals.kernels;
            (Method::KernelReplay { kernels: kernels.len() as u64 }, values)
        } else if is_last {
            self.scheduler.finish_series();
            let spread = Method::Spread { series: id, pass, passes: pass };
            let values = self.collect(&mut series.session)?.pop().ok_or(MetricsError::Dropped)?;
            if pass == 1 && may_keep_session {
                self.spare = series.session.rewound();
            }
            (if pass == 1 { Method::OnePass } else { spread }, values)
        } else {
            self.series = Some(series);
            (
                Method::Spread { series: id, pass, passes: self.plan.passes.max(pass + 1) },
                Vec::new(),
            )
        };
        let (metrics, values) = (self.plan.metrics.clone(), self.plan.arrange(&collected));
        Ok(MetricValues { metrics, values, method, waited, kernels })
    }

    fn collect(&self, session: &mut Session) -> Result<Vec<Vec<f64>>, MetricsError> {
        self.catalog.evaluate_measured(&session.finish()?, &self.plan.names)
    }

    /// Drops the series under way, which frees the hardware.
    pub fn abandon(&mut self) {
        (self.series, self.spare) = (None, None);
    }

    pub fn has_spare(&self) -> bool {
        self.spare.is_some()
    }

    pub fn has_session(&self) -> bool {
        self.has_spare() || self.series.is_some()
    }
}
