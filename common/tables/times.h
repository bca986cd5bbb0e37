#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/tables/table.h"

// Times and durations as people write them, for every command that reads one.
namespace mqgnn {

ColumnQuery TimeQuery(const std::string& given, bool required = true);

// The column that --time-column names or places, or else the one called time, timestamp, ts or
// date. Nothing if `given` is "none". `required` is as in ColumnQuery.
std::optional<size_t> FindTimeColumn(const Table& table, const std::string& given,
                                     bool required = true);

// Whether a column that has this cell seems to hold times, though its name is not a usual one.
bool SeemsTimes(const TableColumn& column, std::string_view cell);

// The seconds since 1970 of a number that spells a date, as 20240131 and 20240131093000 do.
std::optional<double> CompactDate(double number);

// The time that a cell means to a dataset that counts `per_second` units since 1970, or plain
// numbers if that is 0. Throws InputError, with the cause but without the place, for a cell that is
// empty, no time, open to two readings, a date beside plain numbers, or a Unix time in another
// unit.
double ParseTime(std::string_view cell, double per_second);

// A number in the dataset's own unit, or one with a unit such as 90s, 15m, 12h or 30d. Throws
// likewise.
double ParseDuration(std::string_view text, double per_second);

// The units to a second in which `number` is a Unix time from 1979 to 2102, or else 0.
double UnixUnitOf(double number);

}  // namespace mqgnn
