<?xml version="1.0" ?>
<!-- Made up for tests, in the form that nvidia-smi -q -x prints. -->
<nvidia_smi_log>
<driver_version>590.10.01</driver_version>
<attached_gpus>4</attached_gpus>
<gpu id="00000000:31:00.0">
  <product_name>Tesla T4</product_name><serial>1700700</serial><uuid>GPU-0e0a0070-0000-4000-8000-000000000000</uuid>
  <vbios_version>90.00.00.00.01</vbios_version><board_part_number>900-00000-0000-000</board_part_number><gpu_recovery_action>None</gpu_recovery_action>
  <pci><pci_bus_id>00000000:31:00.0</pci_bus_id><replay_counter>0</replay_counter>
    <pci_gpu_link_info><pcie_gen><max_link_gen>3</max_link_gen><current_link_gen>1</current_link_gen></pcie_gen>
      <link_widths><max_link_width>16x</max_link_width><current_link_width>8x</current_link_width></link_widths></pci_gpu_link_info></pci>
  <clocks_event_reasons><clocks_event_reason_hw_thermal_slowdown>Not Active</clocks_event_reason_hw_thermal_slowdown></clocks_event_reasons>
  <clocks_event_reasons_counters>
    <clocks_event_reasons_counters_sw_power_cap>0 us</clocks_event_reasons_counters_sw_power_cap>
    <clocks_event_reasons_counters_sw_therm_slowdown>600000 us</clocks_event_reasons_counters_sw_therm_slowdown>
    <clocks_event_reasons_counters_hw_therm_slowdown>0 us</clocks_event_reasons_counters_hw_therm_slowdown>
    <clocks_event_reasons_counters_hw_power_brake>0 us</clocks_event_reasons_counters_hw_power_brake></clocks_event_reasons_counters>
  <fb_memory_usage><total>15360 MiB</total><used>0 MiB</used></fb_memory_usage><utilization><gpu_util>0 %</gpu_util></utilization>
  <ecc_errors><volatile><dram_uncorrectable>0</dram_uncorrectable></volatile><channel_repair_pending>No</channel_repair_pending><tpc_repair_pending>No</tpc_repair_pending></ecc_errors>
  <retired_pages><pending_retirement>No</pending_retirement></retired_pages>
  <temperature><gpu_temp>30 C</gpu_temp><gpu_temp_max_gpu_threshold>85 C</gpu_temp_max_gpu_threshold></temperature>
  <gpu_power_readings><current_power_limit>70.00 W</current_power_limit><default_power_limit>70.00 W</default_power_limit></gpu_power_readings>
  <max_clocks><sm_clock>1590 MHz</sm_clock><mem_clock>5001 MHz</mem_clock></max_clocks>
  <fabric><state>N/A</state></fabric>
</gpu>
<gpu id="00000000:41:00.0">
  <product_name>Tesla T4</product_name><serial>1700701</serial><uuid>GPU-0e0a0070-0000-4000-8000-000000000001</uuid>
  <vbios_version>90.00.00.00.01</vbios_version><board_part_number>900-00000-0000-000</board_part_number><gpu_recovery_action>None</gpu_recovery_action>
  <pci><pci_bus_id>00000000:41:00.0</pci_bus_id><replay_counter>12</replay_counter>
    <pci_gpu_link_info><pcie_gen><max_link_gen>3</max_link_gen><current_link_gen>1</current_link_gen></pcie_gen>
      <link_widths><max_link_width>16x</max_link_width><current_link_width>8x</current_link_width></link_widths></pci_gpu_link_info></pci>
  <clocks_event_reasons><clocks_event_reason_hw_thermal_slowdown>Not Active</clocks_event_reason_hw_thermal_slowdown></clocks_event_reasons>
  <clocks_event_reasons_counters>
    <clocks_event_reasons_counters_sw_power_cap>0 us</clocks_event_reasons_counters_sw_power_cap>
    <clocks_event_reasons_counters_sw_therm_slowdown>600000 us</clocks_event_reasons_counters_sw_therm_slowdown>
    <clocks_event_reasons_counters_hw_therm_slowdown>0 us</clocks_event_reasons_counters_hw_therm_slowdown>
    <clocks_event_reasons_counters_hw_power_brake>0 us</clocks_event_reasons_counters_hw_power_brake></clocks_event_reasons_counters>
  <fb_memory_usage><total>15360 MiB</total><used>0 MiB</used></fb_memory_usage><utilization><gpu_util>0 %</gpu_util></utilization>
  <ecc_errors><volatile><dram_uncorrectable>0</dram_uncorrectable></volatile><channel_repair_pending>No</channel_repair_pending><tpc_repair_pending>No</tpc_repair_pending></ecc_errors>
  <retired_pages><pending_retirement>No</pending_retirement></retired_pages>
  <temperature><gpu_temp>30 C</gpu_temp><gpu_temp_max_gpu_threshold>85 C</gpu_temp_max_gpu_threshold></temperature>
  <gpu_power_readings><current_power_limit>70.00 W</current_power_limit><default_power_limit>70.00 W</default_power_limit></gpu_power_readings>
  <max_clocks><sm_clock>1590 MHz</sm_clock><mem_clock>5001 MHz</mem_clock></max_clocks>
  <fabric><state>N/A</state></fabric>
</gpu>
<gpu id="00000000:51:00.0">
  <product_name>Tesla T4</product_name><serial>1700702</serial><uuid>GPU-0e0a0070-0000-4000-8000-000000000002</uuid>
  <vbios_version>90.00.00.00.01</vbios_version><board_part_number>900-00000-0000-000</board_part_number><gpu_recovery_action>None</gpu_recovery_action>
  <pci><pci_bus_id>00000000:51:00.0</pci_bus_id><replay_counter>24</replay_counter>
    <pci_gpu_link_info><pcie_gen><max_link_gen>3</max_link_gen><current_link_gen>1</current_link_gen></pcie_gen>
      <link_widths><max_link_width>16x</max_link_width><current_link_width>8x</current_link_width></link_widths></pci_gpu_link_info></pci>
  <clocks_event_reasons><clocks_event_reason_hw_thermal_slowdown>Not Active</clocks_event_reason_hw_thermal_slowdown></clocks_event_reasons>
  <clocks_event_reasons_counters>
    <clocks_event_reasons_counters_sw_power_cap>0 us</clocks_event_reasons_counters_sw_power_cap>
    <clocks_event_reasons_counters_sw_therm_slowdown>600000 us</clocks_event_reasons_counters_sw_therm_slowdown>
    <clocks_event_reasons_counters_hw_therm_slowdown>0 us</clocks_event_reasons_counters_hw_therm_slowdown>
    <clocks_event_reasons_counters_hw_power_brake>0 us</clocks_event_reasons_counters_hw_power_brake></clocks_event_reasons_counters>
  <fb_memory_usage><total>15360 MiB</total><used>0 MiB</used></fb_memory_usage><utilization><gpu_util>0 %</gpu_util></utilization>
  <ecc_errors><volatile><dram_uncorrectable>0</dram_uncorrectable></volatile><channel_repair_pending>No</channel_repair_pending><tpc_repair_pending>No</tpc_repair_pending></ecc_errors>
  <retired_pages><pending_retirement>No</pending_retirement></retired_pages>
  <temperature><gpu_temp>30 C</gpu_temp><gpu_temp_max_gpu_threshold>85 C</gpu_temp_max_gpu_threshold></temperature>
  <gpu_power_readings><current_power_limit>70.00 W</current_power_limit><default_power_limit>70.00 W</default_power_limit></gpu_power_readings>
  <max_clocks><sm_clock>1590 MHz</sm_clock><mem_clock>5001 MHz</mem_clock></max_clocks>
  <fabric><state>N/A</state></fabric>
</gpu>
<gpu id="00000000:61:00.0">
  <product_name>Tesla T4</product_name><serial>1700703</serial><uuid>GPU-0e0a0070-0000-4000-8000-000000000003</uuid>
  <vbios_version>90.00.00.00.01</vbios_version><board_part_number>900-00000-0000-000</board_part_number><gpu_recovery_action>None</gpu_recovery_action>
  <pci><pci_bus_id>00000000:61:00.0</pci_bus_id><replay_counter>36</replay_counter>
    <pci_gpu_link_info><pcie_gen><max_link_gen>3</max_link_gen><current_link_gen>1</current_link_gen></pcie_gen>
      <link_widths><max_link_width>16x</max_link_width><current_link_width>8x</current_link_width></link_widths></pci_gpu_link_info></pci>
  <clocks_event_reasons><clocks_event_reason_hw_thermal_slowdown>Not Active</clocks_event_reason_hw_thermal_slowdown></clocks_event_reasons>
  <clocks_event_reasons_counters>
    <clocks_event_reasons_counters_sw_power_cap>0 us</clocks_event_reasons_counters_sw_power_cap>
    <clocks_event_reasons_counters_sw_therm_slowdown>600000 us</clocks_event_reasons_counters_sw_therm_slowdown>
    <clocks_event_reasons_counters_hw_therm_slowdown>0 us</clocks_event_reasons_counters_hw_therm_slowdown>
    <clocks_event_reasons_counters_hw_power_brake>0 us</clocks_event_reasons_counters_hw_power_brake></clocks_event_reasons_counters>
  <fb_memory_usage><total>15360 MiB</total><used>0 MiB</used></fb_memory_usage><utilization><gpu_util>0 %</gpu_util></utilization>
  <ecc_errors><volatile><dram_uncorrectable>0</dram_uncorrectable></volatile><channel_repair_pending>No</channel_repair_pending><tpc_repair_pending>No</tpc_repair_pending></ecc_errors>
  <retired_pages><pending_retirement>No</pending_retirement></retired_pages>
  <temperature><gpu_temp>30 C</gpu_temp><gpu_temp_max_gpu_threshold>85 C</gpu_temp_max_gpu_threshold></temperature>
  <gpu_power_readings><current_power_limit>70.00 W</current_power_limit><default_power_limit>70.00 W</default_power_limit></gpu_power_readings>
  <max_clocks><sm_clock>1590 MHz</sm_clock><mem_clock>5001 MHz</mem_clock></max_clocks>
  <fabric><state>N/A</state></fabric>
</gpu>
</nvidia_smi_log>
