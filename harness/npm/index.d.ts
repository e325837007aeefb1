// @ts-nocheck: a project has only some of these packages.
import type * as Core from "playwright-core";
import type * as Test from "@playwright/test";

type Installed<First, Second> = 0 extends 1 & First ? Second : First;

/** What every hook gets. */
export interface HookContext<Shared> {
  page: Installed<Test.Page, Core.Page>;
  context: Installed<Test.BrowserContext, Core.BrowserContext>;
  /** The device's name, such as "A". */
  device: string;
  /** One JSON object for the whole run. What a hook puts there, every later hook sees. */
  shared: Shared;
}

/** What `check` is told of the run. */
export interface Outcome<State, Act> {
  /** The state on which all devices agree. */
  state: State;
  /** All that `act` returned, in order. */
  acts: Act[];
  /** Those of `acts` that an app without offline storage may lose. */
  atRisk: Act[];
  /** Every step, with its time in milliseconds. */
  history: { do: string; time: number; device?: string; service?: string; [field: string]: unknown }[];
  connections: Record<string, { opened: number; open: number }>;
}

type Awaitable<Value> = Value | Promise<Value>;

export interface Driver<State = any, Act = any, Shared = Record<string, any>> {
  /** Runs for each new tab, before it loads the app. */
  init?(context: HookContext<Shared>): unknown;
  /** Runs once on each device, before any fault. If it returns a URL, the device opens that from then on. */
  setup?(context: HookContext<Shared>): Awaitable<string | URL | void>;
  /** Whether the page can take input, connected or not. */
  ready?(context: HookContext<Shared>): unknown;
  /** One thing that a user does. `random` is seeded. */
  act(context: HookContext<Shared> & { step: number; random(): number }): Awaitable<Act | void>;
  /** What must end up the same on every device. */
  state(context: HookContext<Shared>): Awaitable<State>;
  /** Returns a string if something is wrong that must never be, even for a moment. */
  invariant?(context: HookContext<Shared> & { state: State }): unknown;
  /** Returns a string that says what is wrong at the end, or nothing. */
  check?(context: HookContext<Shared> & Outcome<State, Act>): Awaitable<string | true | null | void>;
  /** The app's own debug log. */
  log?(context: HookContext<Shared>): unknown;
}

/** Returns its argument. It only adds types. */
export function defineDriver<State = any, Act = any, Shared = Record<string, any>>(
  driver: Driver<State, Act, Shared>,
): Driver<State, Act, Shared>;
