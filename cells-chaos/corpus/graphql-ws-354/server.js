import { useServer } from "graphql-ws/lib/use/ws";
import { serve } from "../common/graphql-server.js";

serve(useServer);
