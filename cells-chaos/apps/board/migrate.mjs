import pg from "pg";

const db = new pg.Client(process.env.DATABASE_URL);
await db.connect();
await db.query("create table sessions (token text primary key, name text not null)");
await db.query("create table messages (text text primary key)");
await db.end();
