// The shapes that the server and an exported file give the page. Times are whole nanoseconds,
// which a double holds exactly for 104 days.

/**
 * @typedef {object} Info
 * @property {{text: string, dayNs: number} | null} began the time of day at which times are zero
 * @property {string} title
 * @property {[number, number]} span
 * @property {{key: string, name: string, pid: number, rank: number | null, host: string, state: string}[]} processes
 * @property {{process: number, number: number, tid: number, name: string}[]} threads
 * @property {Track[]} tracks
 * @property {Column[]} columns of the table of statistics
 * @property {{code: string, count: number, message: string}[]} warnings
 * @property {string[]} notes which settings left events out, and how clocks were aligned
 * @property {string} part the options that chose its events, if any did
 * @property {Found[]} open the innermost unfinished ranges of a few tracks
 * @property {number[]} overview
 * @property {boolean} numbered some names differ only by a counter
 * @property {[number, number] | null} focus where the work is, if that is a small part of `span`
 * @property {boolean} live
 * @property {{exact: [number, number]} | null} coarse set while only that span of a large trace is read
 * @property {{title: string, color: string}[] | null} states those of a thread, if the trace has samples
 * @property {boolean} [follows]
 * @property {number} [version]
 */

/**
 * @typedef {object} Track
 * @property {string} module `track-MODULE.js` draws it
 * @property {number} thread
 * @property {string} domain
 * @property {string} style its kind, which only names it: what the page does follows from the properties below
 * @property {"nested" | "lanes" | "marks" | "plot"} layout
 * @property {string} caption
 * @property {string} noun what one of its spans is called
 * @property {boolean} showsRanges the program's own, which statistics count
 * @property {boolean} isCharted its spans count in the charts of their name
 * @property {number} rows
 * @property {number} count
 * @property {[number, number]} span
 * @property {{low: number, high: number, unit: string, description: string, shape: string}} [plot] of a counter
 */

/**
 * @typedef {object} Label
 * @property {string} name
 * @property {string} short
 * @property {string} family the name under which it is grouped
 * @property {string} domain
 * @property {string} color
 * @property {string | null} category
 * @property {boolean} unfinished
 * @property {boolean} throttled
 */

/** @typedef {{track: number, row: number}} RowId */
/** @typedef {RowId & {start: number, key?: string}} Place its `key` finds the track again after the trace has grown */
/** @typedef {Place & {duration: number, label: Label}} Found */
/** @typedef {{from: number, to: number}} Span */
/** @typedef {"next" | "previous"} Direction */

/**
 * What one row shows. Each item is five numbers: start, end, count, busy time and label.
 * @typedef {{items: Float64Array, labels: Record<number, Label>}} RowItems
 */

/**
 * What one event has of its own. A section is a heading, and terms with their texts.
 * @typedef {{payload?: string | null, sections: [string, [string, string][]][], link?: {title: string, found: Found},
 *   work?: {count: number, total: number, longest: Place}[], ranges?: Place[] | null}} EventDetails
 *   A range has the GPU `work` that it launched, and such work has the `ranges` that launched it.
 */

/**
 * @typedef {object} Details
 * @property {number | null} self
 * @property {Found[]} parents
 * @property {{count: number, total: number, longest: Found}[]} children
 * @property {EventDetails | null} eventDetails
 * @property {string} [omission] what an exported file has left out of this
 */

/**
 * @typedef {{key: string, heading: string, unit: string}} Column its unit is `count`, `nanoseconds`, or one for `quantity`
 * @typedef {{name: string, domain: string, style: string, count: number, total_ns: number | null, self_ns: number | null,
 *   parent?: number | null, depth?: number, [column: string]: unknown}} StatsRow
 * @typedef {{ranges: StatsRow[], colors: (string | null)[], omitted: number, grouped: boolean, tables: Table[],
 *   omission?: string, roofline?: Roofline | null} & Partial<GpuWork>} Stats
 * @typedef {{range: string, domain: string, kernel: string | null, flop_per_byte: number, flop_per_second: number,
 *   roof: string | null, bound: string | null, share_of_limit: number | null}} RooflinePoint
 * @typedef {{points: RooflinePoint[], shortNames: string[], peak_bytes_per_second: number | null,
 *   roofs: {name: string, flop_per_second: number}[]}} Roofline
 * @typedef {{gpu_operations: StatsRow[], api_calls: StatsRow[], syncs: StatsRow[],
 *   gpuWork: {shortNames: string[], colors: (string | null)[][]}}} GpuWork its colours are for those three lists
 * @typedef {{headings: string[], numbers: number, rows: string[][]}} Table its first columns are numbers
 * @typedef {{of: string, slice_ns: number, rows: (number | null)[][]}} Heatmap
 * @typedef {{headline: string, message: string, advice: string, rank: number | null, from: number, to: number}} Finding
 * @typedef {{remarks: string[], table: Table, ranks: number[], stragglers: number[], heatmap: Heatmap}} Ranks
 * @typedef {{stacks: Record<number, [number, number]>, functions: Record<number, {name: string, module: string}>}} Frames
 *   a stack is its caller, or zero, and its innermost function
 * @typedef {{times: number[][], samples: number, instances: number, frames: Frames}} Sampled each time is a stack, a
 *   state and nanoseconds
 * @typedef {{count: number, total: number, longest: Found | null}} Bin
 * @typedef {{span: Span | null, tracks: boolean[] | null, group: boolean}} Scope null is all
 * @typedef {{name: string, domain: string, style: string}} Named
 * @typedef {{edges: number[], byDuration: Bin[], byTime: Bin[]}} Profile
 */

/**
 * Where the page gets its answers. A method throws an Error whose message a person can read.
 * @typedef {object} Source
 * @property {() => Promise<Info>} info
 * @property {(rows: RowId[], span: Span, pixels: number) => Promise<RowItems[]>} rows
 * @property {(row: RowId, span: Span) => Promise<Found | null>} longest
 * @property {(place: Place, direction: Direction) => Promise<Found | null>} nearest
 * @property {(found: Found) => Promise<Details>} details
 * @property {(text: string, tracks: Scope["tracks"], place: Place | null, direction: Direction | null) =>
 *   Promise<{count: number, merged?: number, found: Found | null}>} search `merged` matches cannot be gone to
 * @property {(scope: Scope, tree: boolean) => Promise<Stats>} stats
 * @property {() => Promise<Finding[]>} findings
 * @property {() => Promise<Ranks | null>} ranks
 * @property {(scope: Scope) => Promise<Sampled>} samples
 * @property {(found: Found) => Promise<[Sampled, Sampled]>} samplesOf its own, and those of its usual instances
 * @property {(named: Named, scope: Scope) => Promise<Profile | null>} profile
 * @property {(named: Named, scope: Scope) => Promise<Found | null>} longestNamed
 * @property {boolean} hasScopes it can give statistics for a span or for some tracks
 * @property {(listener: (info: Info) => void) => void} onChange
 */

/**
 * What a track's module gets in order to draw one row.
 * @typedef {object} Brush
 * @property {CanvasRenderingContext2D} context
 * @property {(time: number) => number} x
 * @property {number} y
 * @property {number} width
 * @property {Track} track
 * @property {(name: string) => string} theme
 * @property {(label: Label) => boolean} isDimmed
 */

export const STRIDE = 5;
