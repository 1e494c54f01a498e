"""Tables, plots and the report: functions of plain records."""
