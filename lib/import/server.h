/* Reads route tables, broker instances and services from a SQL Server. It blocks. Any thread. */
#pragma once

#include "import/import.h"
#include "tds/connection.h"

/*
 * Reads `import->database`, or else every database but master and model. Each that is not online
 * is passed to `on_skipped`, by a name that is fit to print. The error names the server.
 */
bool import_server(struct import *import, const struct tds_target *target,
                   void (*on_skipped)(const char *database), struct error *error);
