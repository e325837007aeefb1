export { Connection } from "sharedb-beta.29/lib/client";
