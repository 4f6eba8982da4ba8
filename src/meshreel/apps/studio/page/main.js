// Loads the project's state, and builds the page's parts round it.
import { buildBar } from "./bar.js";
import { connect } from "./core/connection.js";
import { acceptDrops } from "./drops.js";
import { buildInspector } from "./inspector/inspector.js";
import { buildJobs } from "./jobs.js";
import { announceExports } from "./library/export.js";
import { buildLibrary } from "./library/library.js";
import { acceptShortcuts } from "./shortcuts.js";
import { buildTimeline } from "./viewer/timeline.js";
import { buildViewer } from "./viewer/viewer.js";

await connect();
const part = (id) => document.getElementById(id);
buildBar(part("bar"), part("panes"));
buildViewer(part("viewer"));
buildTimeline(part("timeline"));
buildJobs(part("jobs"));
buildInspector(part("inspector"));
buildLibrary(part("library"));
announceExports();
acceptDrops();
acceptShortcuts();
