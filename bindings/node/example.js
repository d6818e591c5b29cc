// Fills a buffer through a graph, prints it, and exits without releasing anything.

import { Stream } from "./cuhandle.js";

const stream = new Stream();
const buffer = stream.alloc(4);
const graph = await stream.capture(() => stream.fill(buffer, 7));
stream.launch(graph);
console.log(stream.read(buffer).join(" "));
stream.launch(graph);
