import { useServer } from "graphql-ws-FORM/lib/use/ws";
import { serve } from "../common/graphql-server.js";

serve(useServer);
