export { Connection } from "sharedb-beta.31/lib/client";
