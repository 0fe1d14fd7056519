// The words of a run's page, in the reader's language.

import { translator } from "../language.js";
import zh from "../zh/run.js";

export const t = translator(zh);
