// What the driver puts into a page before its scripts run.
declare function crosswireReport(text: string): void;
declare const Moq: any;
