-- Written by tacho batch, which replaces this file each time. To query: duckdb -init views.sql
-- The tables hold {{ exported }} of the batch's {{ runs }} runs.
{% if exported < runs %}
-- To add the others, analyse their captures again with --with export.
{% endif %}

-- The tables are read from the current folder if this file is in it, so the folder can be moved.
-- Otherwise they are read from where they were written.
SET VARIABLE tacho_folder = (
    SELECT '.' FROM read_text('views.sq[l]') WHERE contains(content, '{{ folder_hash }}')
);

CREATE OR REPLACE MACRO tacho_table(table_name) AS TABLE
FROM read_parquet(
    coalesce(getvariable('tacho_folder'), {{ folder }}) || '/tables/' || table_name || '/*/*.parquet',
    hive_partitioning = true, hive_types = {'run_id': VARCHAR}, union_by_name = true
);

{% for table in tables %}
CREATE OR REPLACE VIEW {{ table }} AS FROM tacho_table('{{ table }}');
{% endfor %}

-- This is `run` with types that are easier to query, as in tags['build'].
CREATE OR REPLACE VIEW runs AS
SELECT * REPLACE (tags::JSON::MAP(VARCHAR, VARCHAR) AS tags, summary::JSON AS summary),
       left(started_at, 10)::DATE AS day,
       exit_signal IS NOT NULL OR coalesce(exit_code, 0) <> 0 AS failed
FROM run;

-- These are the complete runs of each phase, which `tacho stats --latency` pools.
CREATE OR REPLACE VIEW latencies AS
SELECT run_id, phase_runs.name AS phase, phase_runs.from_s, phase_runs.duration_s,
       tags, day, host_name, host_board, complete, failed, runs.simulated
FROM phase_runs JOIN runs USING (run_id)
WHERE NOT open AND NOT cut;
