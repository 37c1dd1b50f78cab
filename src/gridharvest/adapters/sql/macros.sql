-- Spellings that several back ends share. Each gives NULL for text that it cannot read.

CREATE MACRO unreadable(field, text) AS field || ': cannot read "' || left(text, 60) || '"';

-- 'hh:mm:ss', 'mm:ss' or plain seconds, each with an optional fraction.
CREATE MACRO clock_seconds(text) AS CASE
    WHEN text LIKE '%:%:%' THEN epoch(try_cast(text AS INTERVAL))
    WHEN contains(text, ':') THEN epoch(try_cast('0:' || text AS INTERVAL))
    ELSE try_cast(text AS DOUBLE)
END;

-- The text up to the first `mark`, or all of it. Several times quicker than split_part.
CREATE MACRO before(text, mark) AS CASE
    WHEN contains(text, mark) THEN left(text, instr(text, mark) - 1) ELSE text
END;

-- '1.5G' in powers of 1024. A bare number counts in units of `bare_unit` bytes.
-- A cast that fails is slow, so the last character decides which one is tried.
CREATE MACRO binary_bytes(text, bare_unit) AS CASE
    WHEN right(text, 1) <= '9' THEN try_cast(text AS DOUBLE) * bare_unit
    ELSE try_cast(left(text, -1) AS DOUBLE) * (1::BIGINT << 10 * nullif(instr('KMGTP', upper(right(text, 1))), 0))
END;

-- A JSON object without its NULL members.
CREATE MACRO without_nulls(object) AS nullif(json_merge_patch('{}', object), '{}');

-- Number ranges: '1,4-6', '08-10' (zeros are kept) or '1-9:2' (with a stride).
CREATE MACRO range_bounds(ranges) AS [
    [try_cast(number AS BIGINT) FOR number IN string_split(replace(part, ':', '-'), '-')]
    FOR part IN string_split(ranges, ',')
];
CREATE MACRO range_count(ranges) AS CASE
    WHEN regexp_full_match(ranges, '\d{1,10}(-\d{1,10}(:[1-9]\d{0,6})?)?(,\d{1,10}(-\d{1,10}(:[1-9]\d{0,6})?)?)*')
    THEN list_sum([
        greatest(0, (coalesce(bounds[2], bounds[1]) - bounds[1]) // coalesce(bounds[3], 1) + 1)
        FOR bounds IN range_bounds(ranges)
    ])
END;
CREATE MACRO expand_range(bounds) AS [
    repeat('0', strlen(bounds[1]) - strlen(number)) || number
    FOR number IN generate_series(
        bounds[1]::BIGINT, coalesce(bounds[2], bounds[1])::BIGINT, coalesce(bounds[3], '1')::BIGINT
    )::VARCHAR[]
];
CREATE MACRO expand_ranges(ranges) AS flatten([
    expand_range(bounds)
    FOR bounds IN [string_split(replace(part, ':', '-'), '-') FOR part IN string_split(ranges, ',')]
]);
-- The numbers of an array's tasks. It is [NULL] for a plain job, and for more tasks than any array has.
CREATE MACRO task_numbers(ranges) AS CASE
    WHEN range_count(ranges) BETWEEN 1 AND 1000000 THEN expand_ranges(ranges)::BIGINT[] ELSE [NULL]
END;

-- Host lists: 'n[01-03,7],r[1-2]n[1-4]'. In each name, every second piece is a range.
CREATE MACRO host_pieces(host_list) AS [
    string_split(replace(name, ']', '['), '[')
    FOR name IN regexp_extract_all(host_list, '(?:[^,\[]|\[[^\]]*\]?)+')
];
CREATE MACRO host_count(host_list) AS list_sum([
    list_product([
        CASE WHEN place % 2 = 0 THEN coalesce(nullif(range_count(piece), 0)::DOUBLE, 1e9) ELSE 1 END
        FOR piece, place IN pieces[:12]
    ]) * CASE WHEN len(pieces) > 12 THEN 1e9 ELSE 1 END
    FOR pieces IN host_pieces(host_list)
]);
-- The largest machines have about 160,000 nodes; a longer list is a mistake.
CREATE MACRO expand_hosts(host_list) AS CASE
    WHEN NOT contains(host_list, '[') THEN string_split(host_list, ',')
    WHEN regexp_full_match(host_list, '[^,\[]*\[\d{1,5}-\d{1,5}\]') THEN [
        CASE WHEN name.low::BIGINT <= name.high::BIGINT THEN [
            name.stem || repeat('0', strlen(name.low) - strlen(number)) || number
            FOR number IN generate_series(name.low::BIGINT, name.high::BIGINT)::VARCHAR[]
        ] END
        FOR name IN [regexp_extract(host_list, '^(.*)\[(\d+)-(\d+)', ['stem', 'low', 'high'])]
    ][1]
    WHEN host_count(host_list) <= 250000 THEN flatten([
        list_reduce(
            [CASE WHEN place % 2 = 0 THEN expand_ranges(piece) ELSE [piece] END FOR piece, place IN pieces],
            lambda names, endings: flatten([[name || ending FOR ending IN endings] FOR name IN names])
        )
        FOR pieces IN host_pieces(host_list)
    ])
END;

-- A job's name without its script ending and its last serial number: 'fold_0017.sh' is 'fold'.
CREATE MACRO name_stem(name) AS coalesce(nullif(regexp_replace(
    name, '(?:[-_. #:]+[0-9a-f]{8,}(?:-[0-9a-f]{4,}){0,4}|[-_. #:]*\d+|\[\d+\])?(?:\.(?:sh|job|slurm|sbatch|pbs|sub|py))?$', ''
), ''), name);

-- A table's cell without the spaces around it, or the quotes that a leading space hid from the parser.
CREATE MACRO tidy_cell(cell) AS CASE
    WHEN starts_with(cell, ' ') OR ends_with(cell, ' ') OR contains(cell, chr(160))
    THEN regexp_replace(trim(cell), '^"(.*)"$', '\1')
    ELSE cell
END;
