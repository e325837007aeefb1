export * from "@moq/net";
